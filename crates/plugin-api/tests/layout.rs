//! Released tables never change, and so neither does their snapshot.

use abi_stable::type_layout::{TLData, TLField, TypeLayout};
use rocprof_rs_plugin_api::abi::*;
use rocprof_rs_plugin_api::{Name, Shape, TrackRole};
use std::collections::BTreeMap;

/// The descriptions of all types that were met, by their full names.
#[derive(Default)]
struct Types(BTreeMap<String, String>);

impl Types {
    /// The type's name. That of a generic type includes the types of its fields.
    fn visit(&mut self, layout: &'static TypeLayout) -> String {
        let name = layout.name().to_owned();
        // These two are abi_stable's to keep, and endless to spell out.
        if self.0.contains_key(&name) || ["TypeLayout", "RString"].contains(&layout.name()) {
            return name;
        }
        if layout.package() != env!("CARGO_PKG_NAME") || name == "Callback" {
            let fields = layout.get_fields().into_iter().flatten().chain(layout.phantom_fields());
            let fields = fields.filter(|field| !field.name().starts_with('_') && field.name() != "vtable");
            let inner: Vec<_> = fields.map(|field| self.field_type(&field)).collect();
            return if inner.is_empty() || name == "RStr" {
                name
            } else {
                format!("{name}<{}>", inner.join(", "))
            };
        }
        self.0.insert(name.clone(), String::new());
        let mut text = format!(
            "{name}: {:?}, size {}, alignment {}\n",
            layout.repr_attr(),
            layout.size(),
            layout.alignment()
        );
        if let TLData::Enum(variants) = layout.data() {
            text += &format!(
                "    {} {:?} {:?}\n",
                variants.variant_names, variants.field_count, variants.discriminants
            );
        }
        for field in layout.get_fields().into_iter().flatten() {
            text += &format!("    {}: {}\n", field.name(), self.field_type(&field));
        }
        self.0.insert(name.clone(), text);
        name
    }

    fn field_type(&mut self, field: &TLField) -> String {
        let Some(function) = field.function_range().iter().next() else { return self.visit(field.layout()) };
        let parameters: Vec<_> =
            function.param_type_layouts.iter().map(|layout| self.visit(layout())).collect();
        let result = function.return_type_layout().map(|layout| self.visit(layout()));
        format!("fn({}) -> {}", parameters.join(", "), result.unwrap_or("()".into()))
    }
}

fn table<T: AbiTable>(types: &mut Types) -> String {
    format!("{} is {}\n", T::ID, types.visit(T::LAYOUT))
}

#[test]
fn interface_1_0_is_unchanged() {
    let mut types = Types::default();
    let mut text = format!("abi {ABI_VERSION}: {MANIFEST_SECTION} {ROOT_SYMBOL:?} {HOST_START_SYMBOL:?}\n");
    text += &format!("the root is {}\n", types.visit(Root::LAYOUT));
    for describe in [
        table::<ComponentsTable>,
        table::<ControlTable>,
        table::<DefinitionsTable>,
        table::<EventsTable>,
        table::<FiltersTable>,
        table::<JobsTable>,
        table::<LifecycleTable>,
        table::<ServicesTable>,
    ] {
        text += &describe(&mut types);
    }
    text.extend(types.0.into_values());
    let shapes = [
        Shape::SPAN,
        Shape::INSTANT,
        Shape::COUNTER,
        Shape::SAMPLE,
        Shape::MEASURE,
        Shape::START,
        Shape::STOP,
    ];
    let roles = [
        TrackRole::PROCESS,
        TrackRole::THREAD,
        TrackRole::DEVICE,
        TrackRole::QUEUE,
        TrackRole::LANE,
        TrackRole::NODE,
    ];
    text +=
        &format!("{shapes:?}\n{roles:?}\n{} {:?} {}\n", Record::NOW, Record::NAMED_BY_TEXT, Name::FIRST_FREE);
    let words: Vec<_> = Name::well_known().map(|(name, word)| format!("{} {word}", name.0)).collect();

    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/layout-1.0.txt");
    let snapshot = std::fs::read_to_string(path).unwrap();
    let (released, released_words) = snapshot.split_once("\n\n").unwrap();
    for (now, then) in text.lines().zip(released.lines()) {
        assert_eq!(now, then, "a released table has changed; give the new one a new id");
    }
    assert_eq!(text.lines().count(), released.lines().count());
    // The vocabulary may grow.
    for word in released_words.lines() {
        assert!(words.iter().any(|known| known == word), "the word {word} has gone");
    }
}
