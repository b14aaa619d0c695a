//! One plugin: opening its library and checking what it offers. A library is never closed.

use super::{fork, lock, sanitizers, tables};
use crate::plan::PluginPlan;
use abi_stable::abi_stability::check_layout_compatibility;
use anyhow::{Context, Result, anyhow, bail};
use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};
use rocprof_rs_plugin_api::abi::{
    AbiTable, ComponentEntry, ComponentsTable, JobsTable, PluginId, ROOT_SYMBOL, Root, StableAbi,
};
use serde_json::{Map, Value};
use std::path::Path;
use std::sync::{Mutex, OnceLock};

pub struct Plugin {
    pub id: PluginId,
    plan: PluginPlan,
    options: Mutex<String>,
    root: OnceLock<&'static Root>,
    panic: OnceLock<String>,
}

impl Plugin {
    pub fn new(id: PluginId, plan: &PluginPlan) -> Self {
        let options = Mutex::new(Value::from(plan.options.clone()).to_string());
        Self { id, plan: plan.clone(), options, root: OnceLock::new(), panic: OnceLock::new() }
    }

    pub fn name(&self) -> &str {
        &self.plan.name
    }

    pub fn binds_deeply(&self) -> bool {
        self.plan.binds_deeply
    }

    /// An address in its library, once that is open.
    pub fn address(&self) -> Option<usize> {
        self.root.get().map(|&root| std::ptr::from_ref(root) as usize)
    }

    pub fn options(&self) -> String {
        let _no_fork = fork::hold_off();
        lock(&self.options).clone()
    }

    pub fn set_options(&self, options: &Map<String, Value>) {
        *lock(&self.options) = Value::from(options.clone()).to_string();
    }

    pub fn open(&self) -> Result<()> {
        let path = Path::new(&self.plan.path);
        self.open_at(path)
            .with_context(|| format!("cannot load the plugin {} from {}", self.name(), path.display()))
    }

    fn open_at(&self, path: &Path) -> Result<()> {
        if let Some(id) = self.plan.requires.iter().find(|id| !tables::has(id)) {
            bail!("it requires the table {id}, which this rocprof-rs does not have: upgrade rocprof-rs");
        }
        // SAFETY: the user selected this plugin, and so trusts its constructors. The symbol is a `Root` by the
        // ABI, whose first field is checked before any other is read. The library is leaked, so it stays valid.
        let root: &'static Root = unsafe {
            let library = Box::leak(Box::new(Library::open(Some(path), RTLD_NOW | RTLD_LOCAL)?));
            &**library.get::<*const Root>(ROOT_SYMBOL.to_bytes_with_nul())?
        };
        sanitizers::bypass_in(std::ptr::from_ref(root) as usize);
        check_layout("root", Root::LAYOUT, root.layout)?;
        check_table::<ComponentsTable>(root)?;
        check_table::<JobsTable>(root)?;
        (root.init)(tables::QUERY, self.id).into_result().map_err(|why| anyhow!("{why}"))?;
        let _ = self.root.set(root);
        Ok(())
    }

    pub fn components(&self) -> Vec<ComponentEntry> {
        // SAFETY: the root is kept only once this table has been checked.
        let table = self.root.get().and_then(|root| unsafe { root.table::<ComponentsTable>() });
        table.map(|table| (table.list)().into_vec()).unwrap_or_default()
    }

    pub fn jobs(&self) -> Option<&'static JobsTable> {
        // SAFETY: as in `components`.
        unsafe { self.root.get()?.table() }
    }

    /// The operations that its manifest lists for `domain`. Few runs ask, so they are read only then.
    pub fn declared_operations(&self, domain: &str) -> Vec<String> {
        let read = || {
            let manifest: toml::Table = toml::from_slice(&self.root.get()?.manifest).ok()?;
            manifest.get("domains")?.get(domain)?.get("operations")?.clone().try_into().ok()
        };
        read().unwrap_or_default()
    }

    pub fn set_panic(&self, message: &str) {
        let _ = self.panic.set(message.to_owned());
    }

    pub fn panic(&self) -> Option<&str> {
        self.panic.get().map(String::as_str)
    }
}

fn check_table<T: AbiTable>(root: &Root) -> Result<()> {
    let offered = root.tables.iter().find(|table| table.id() == T::ID);
    offered.map_or(Ok(()), |offered| check_layout(T::ID, T::LAYOUT, offered.layout()))
}

type Layout = &'static abi_stable::type_layout::TypeLayout;

pub(super) fn check_layout(table: &str, ours: Layout, theirs: Layout) -> Result<()> {
    if !tables::checks_layouts() {
        return Ok(());
    }
    check_layout_compatibility(ours, theirs).into_result().map_err(|differences| {
        // They run to hundreds of lines.
        tracing::debug!("{differences}");
        anyhow!("its table {table} has another layout than this rocprof-rs knows: rebuild it on a released plugin-api")
    })
}
