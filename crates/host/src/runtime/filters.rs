//! Domains, their operations, and who selects which.
//!
//! Changes are made under a lock and boiled down to each operation's flags and list of subscribers, which are
//! all that an emitting thread reads.

use super::emit::{self, Operation, Subscriber};
use super::{Host, fork, lock};
use crate::plan::{DomainPlan, Plan};
use anyhow::{Result, ensure};
use rocprof_rs_capture::format::{Definition, FieldBuf, MOST_DOMAINS, MOST_OPERATIONS};
use rocprof_rs_capture::write::Op;
use rocprof_rs_plugin_api::abi::{Callback, FilterStatus, OperationState, PluginId, RStr};
use rocprof_rs_plugin_api::filter::{Call, Tracing};
use rocprof_rs_plugin_api::{Field, Kind, Severity};
use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use wildmatch::WildMatch;

pub struct Filters(Mutex<State>);

struct State {
    domains: Vec<Domain>,
    operations_made: usize,
    subscriptions_made: u64,
}

struct Domain {
    name: String,
    owner: PluginId,
    /// Whether the manifest declares it; otherwise it is the plugin's own, and no filter can name it.
    is_declared: bool,
    buffer: Filter,
    callbacks: HashMap<u32, Filter>,
    subscribers: Vec<Arc<Subscriber>>,
    operations: HashMap<String, &'static Operation>,
}

#[derive(Default)]
struct Filter {
    is_on: bool,
    /// Without a selection, all but the excluded.
    include: Option<Vec<WildMatch>>,
    exclude: Vec<WildMatch>,
    /// What plugins have added, which counts even if it is excluded.
    added: Vec<String>,
}

impl Filter {
    fn planned(plan: &DomainPlan) -> Self {
        let globs = |patterns: &Vec<String>| patterns.iter().map(|pattern| WildMatch::new(pattern)).collect();
        Self {
            is_on: plan.enabled,
            include: plan.include.as_ref().map(globs),
            exclude: globs(&plan.exclude),
            added: vec![],
        }
    }

    fn selects(&self, operation: &str) -> bool {
        let is_in = |globs: &Vec<WildMatch>| globs.iter().any(|glob| glob.matches(operation));
        let is_included = self.include.as_ref().map_or(self.added.is_empty(), is_in);
        self.is_on
            && (self.added.iter().any(|name| name == operation) || (is_included && !is_in(&self.exclude)))
    }
}

impl Domain {
    fn new(owner: PluginId, plan: &DomainPlan, is_declared: bool) -> Self {
        let (name, buffer) = (plan.name.clone(), Filter::planned(plan));
        Self {
            name,
            owner,
            is_declared,
            buffer,
            callbacks: HashMap::new(),
            subscribers: vec![],
            operations: HashMap::new(),
        }
    }

    fn filter(&mut self, plugin: PluginId, tracing: Tracing) -> &mut Filter {
        match tracing {
            Tracing::Buffer => &mut self.buffer,
            Tracing::Callback => self.callbacks.entry(plugin.0).or_default(),
        }
    }

    fn knows(&self, operation: &str) -> bool {
        self.operations.contains_key(operation)
            || Host::get()
                .plugin(self.owner)
                .declared_operations(&self.name)
                .iter()
                .any(|name| name == operation)
    }

    fn publish(&self, operation: &Operation) {
        let wants = |subscriber: &&Arc<Subscriber>| {
            self.callbacks.get(&subscriber.plugin.0).is_some_and(|filter| filter.selects(operation.name()))
        };
        operation.select(
            self.buffer.selects(operation.name()),
            self.subscribers.iter().filter(wants).cloned().collect(),
        );
    }

    fn publish_all(&self) {
        self.operations.values().for_each(|operation| self.publish(operation));
    }
}

impl Filters {
    pub fn new(plan: &Plan) -> Result<Self> {
        let mut domains = Vec::new();
        for (id, plugin) in (0..).map(PluginId).zip(&plan.plugins) {
            let own = DomainPlan { name: plugin.name.clone(), enabled: true, ..Default::default() };
            domains.push(Domain::new(id, &own, false));
            domains.extend(plugin.domains.iter().map(|domain| Domain::new(id, domain, true)));
        }
        ensure!(
            domains.len() <= MOST_DOMAINS,
            "the selected plugins and their domains number more than {MOST_DOMAINS}"
        );
        Ok(Self(Mutex::new(State { domains, operations_made: 0, subscriptions_made: 0 })))
    }

    fn with<R>(&self, action: impl FnOnce(&mut State) -> R) -> R {
        let _no_fork = fork::hold_off();
        action(&mut lock(&self.0))
    }

    fn with_domain<R>(&self, name: &str, action: impl FnOnce(&mut Domain) -> R) -> Option<R> {
        self.with(|state| {
            state.domains.iter_mut().find(|domain| domain.is_declared && domain.name == name).map(action)
        })
    }

    pub fn operation(
        &self,
        plugin: PluginId,
        domain: &str,
        name: &str,
        kind: Kind,
        fields: &[Field],
    ) -> &'static OperationState {
        let operation = self.with(|state| {
            let is_meant = |known: &Domain| match domain {
                "" => !known.is_declared && known.owner == plugin,
                _ => known.is_declared && known.name == domain,
            };
            let index =
                state.domains.iter().position(is_meant).ok_or("its manifest does not declare the domain")?;
            let domain = &mut state.domains[index];
            if let Some(&known) = domain.operations.get(name) {
                return Ok(known);
            }
            if state.operations_made == MOST_OPERATIONS {
                return Err("a process has room for 16,384 operations");
            }
            let op = Op::new(state.operations_made as u16, index as u8, kind);
            state.operations_made += 1;
            emit::recorder().define(&Definition::Operation {
                id: op.id,
                domain_id: op.domain,
                domain: domain.name.as_bytes(),
                name: name.as_bytes(),
                kind,
                fields: FieldBuf::new(fields).iter(),
            });
            let operation = Operation::new(op, name, kind);
            domain.operations.insert(name.to_owned(), operation);
            domain.publish(operation);
            Ok(operation)
        });
        operation.map(Operation::state).unwrap_or_else(|why| {
            let host = Host::get();
            host.note(
                Severity::Error,
                host.plugin(plugin).name(),
                &format!("cannot record in {domain:?}: {why}"),
            );
            Operation::unusable()
        })
    }

    pub fn set_domain(&self, plugin: PluginId, tracing: Tracing, domain: &str, is_on: bool) -> FilterStatus {
        let done = self.with_domain(domain, |domain| {
            domain.filter(plugin, tracing).is_on = is_on;
            domain.publish_all();
        });
        done.map_or(FilterStatus::DomainNotFound, |()| FilterStatus::Done)
    }

    pub fn add_operations(
        &self,
        plugin: PluginId,
        tracing: Tracing,
        domain: &str,
        names: &[RStr],
    ) -> FilterStatus {
        let status = self.with_domain(domain, |domain| {
            if !names.iter().all(|name| domain.knows(name)) {
                return FilterStatus::OperationNotFound;
            }
            let added = &mut domain.filter(plugin, tracing).added;
            added.extend(names.iter().map(|name| name.to_string()));
            added.sort();
            added.dedup();
            domain.publish_all();
            FilterStatus::Done
        });
        status.unwrap_or(FilterStatus::DomainNotFound)
    }

    pub fn has_domain(&self, plugin: PluginId, tracing: Tracing, domain: &str) -> bool {
        self.with_domain(domain, |domain| domain.filter(plugin, tracing).is_on) == Some(true)
    }

    pub fn has_operation(&self, plugin: PluginId, tracing: Tracing, domain: &str, name: &str) -> bool {
        self.with_domain(domain, |domain| domain.filter(plugin, tracing).selects(name) && domain.knows(name))
            == Some(true)
    }

    pub fn subscribe(&self, plugin: PluginId, domain: &str, callback: Callback<Call<'static>>) -> u64 {
        let id = self.with(|state| {
            state.subscriptions_made += 1;
            state.subscriptions_made
        });
        let subscriber = Subscriber::new(id, plugin, callback);
        let done = self.with_domain(domain, |domain| {
            domain.filter(plugin, Tracing::Callback).is_on = true;
            domain.subscribers.push(subscriber.clone());
            domain.publish_all();
        });
        done.map_or(0, |()| id)
    }

    pub fn unsubscribe(&self, id: u64) {
        self.with(|state| {
            for domain in &mut state.domains {
                if domain.subscribers.extract_if(.., |subscriber| subscriber.id == id).count() > 0 {
                    domain.publish_all();
                }
            }
        });
        Subscriber::release_retired();
    }
}
