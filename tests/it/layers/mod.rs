//! What each part of `src/` may know of the others. `docs/architecture.md` gives the reasons.

mod graph;

use graph::{Graph, is_within};

/// Any module may use these.
const PLUMBING: &str = "digest error files http_url memory source_file staged text";

/// From the top down: a module, and all else that it may use. An entry is a module, or one item of it.
const LAYERS: &[(&str, &str)] = &[
    ("harness", "audit config curate ecosystems keeper::PassKey keeper::random link model policy resolve"),
    (
        "cli",
        "archive::resolve audit clients config curate ecosystems gate inspect keeper link model policy probe record relay resolve review sandbox store upstream",
    ),
    (
        "record",
        "audit::Event audit::Sink config curate::lock ecosystems::learner gate::posted keeper::authority keeper::random keeper::relay_socket link::relay model policy resolve::learn store upstream",
    ),
    ("sandbox", "clients config ecosystems keeper link policy::pass::PassId relay"),
    ("relay", "config link policy::pass"),
    ("gate", "audit::Reason audit::record::Detail config::Limits config::Measure link model policy store::Stamp"),
    ("keeper", "audit config curate::vet ecosystems::fill inspect link model policy store upstream"),
    ("curate", "audit config ecosystems inspect model policy resolve store upstream"),
    ("review", "audit config ecosystems model policy"),
    ("probe", "config link model policy::pass"),
    ("link", "audit config model policy store::Stamp"),
    ("ecosystems", "archive clients config inspect model policy resolve store::WorkFolder upstream"),
    ("clients", "config model"),
    ("resolve", "audit config inspect model policy store upstream"),
    ("upstream", "audit config inspect model policy store"),
    ("inspect", "archive model store"),
    ("policy", "audit::Reason audit::record config::DEFAULT_LIST config::units model"),
    ("store", "config"),
    ("audit", "config model"),
    ("config", "model"),
    ("archive", "model"),
    ("model", "PROTOCOLS"),
];

/// Words that only the modules beside them may have.
const RESERVED: [(&str, &str); 3] = [
    ("reqwest", "upstream keeper::webhook"),
    ("tar::Archive", "archive store::archive"),
    ("ZipArchive", "archive curate::vet::osv"),
];

/// What decides a request sees no socket, file or clock.
const IMPURE: [&str; 6] = ["std::net", "tokio", "::now()", "std::fs", "std::process", "std::env"];

/// Flags, keys and formats that are about one ecosystem, and what runs images.
const NAME_AN_ECOSYSTEM: [&str; 11] = [
    "cli::locking::allow",
    "cli::running::serve",
    "cli::sandboxing::record::images",
    "cli::setup::image_tree",
    "cli::setup::init",
    "curate::lock::edit",
    "curate::vet::suggest::stalled",
    "harness",
    "review::export::requirements",
    "sandbox::builder",
    "sandbox::engine",
];

fn is_among(name: &str, modules: &str) -> bool {
    modules.split(' ').any(|module| is_within(name, module))
}

#[track_caller]
fn assert_none(faults: impl Iterator<Item = String>) {
    let faults: Vec<_> = faults.collect();
    assert!(faults.is_empty(), "{faults:#?}");
}

#[test]
fn each_layer_uses_only_what_it_lists_and_that_lies_below_it() {
    let graph = Graph::read();
    assert!(graph.imports("gate::request").contains("gate::refusal"), "the source is no longer understood");
    assert_none(graph.uses.iter().flat_map(|(file, items)| {
        let layer = file.split("::").next().unwrap();
        let listed = LAYERS.iter().find(|(name, _)| *name == layer).map_or("", |(_, listed)| listed);
        let is_allowed =
            move |item: &&String| is_within(item, layer) || is_among(item, PLUMBING) || is_among(item, listed);
        items.iter().filter(move |item| !is_allowed(item)).map(move |item| format!("{file} uses {item}"))
    }));
    assert_none(LAYERS.iter().enumerate().flat_map(|(depth, (layer, listed))| {
        let above =
            listed.split(' ').filter(move |entry| LAYERS[..depth].iter().any(|(name, _)| is_within(entry, name)));
        above.map(move |entry| format!("{layer} lists {entry}, which is above it"))
    }));
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    let graph = Graph::read();
    let circling = graph.code.keys().filter(|file| graph.reach(file).contains(file.as_str()));
    assert_none(circling.map(|file| format!("{file} imports {:?}", graph.imports(file))));
}

#[test]
fn an_ecosystem_uses_only_those_that_come_before_it_here() {
    let order = ["pypi", "npm", "cargo", "oci", "apt", "git", "hf", "conda", "go", "file"];
    let folder = |name: &str| order.iter().position(|own| is_within(name, &format!("ecosystems::{own}")));
    let graph = Graph::read();
    let own = graph.uses.iter().filter(|(file, _)| file.starts_with("ecosystems::"));
    assert_none(own.flat_map(|(file, items)| {
        let later = items.iter().filter(move |item| folder(item) > folder(file));
        later.map(move |item| format!("{file} uses {item}"))
    }));
}

#[test]
fn dialling_and_opening_archives_stay_where_they_belong() {
    let graph = Graph::read();
    assert_none(RESERVED.iter().flat_map(|(word, owners)| {
        let strays = graph.code.iter().filter(move |(file, code)| code.contains(word) && !is_among(file, owners));
        strays.map(move |(file, _)| format!("{file} has {word}"))
    }));
}

#[test]
fn only_the_record_command_can_record() {
    let graph = Graph::read();
    let is_learner = |file: &str| is_within(file, "ecosystems") && file.ends_with("::learner");
    let users = graph
        .uses
        .iter()
        .filter(|(_, items)| items.iter().any(|item| is_among(item, "record ecosystems::learner resolve::learn")));
    let users = Vec::from_iter(users.map(|(file, _)| file.as_str()));
    assert!(users.contains(&"cli::sandboxing::record") && users.contains(&"record::answer"), "{users:?}");
    let may =
        |file: &&str| is_among(file, "record cli::sandboxing::record") || is_learner(file) || *file == "ecosystems";
    assert_none(users.into_iter().filter(|file| !may(file)).map(|file| format!("{file} uses the recorder")));
    let serving = graph.code.keys().filter(|file| is_among(file, "gate keeper cli::running::serve"));
    let reached = serving.flat_map(|file| graph.reach(file).into_iter().map(move |reached| (file, reached)));
    assert_none(reached.filter(|(_, it)| is_within(it, "record")).map(|(file, it)| format!("{file} reaches {it}")));
}

#[test]
fn what_an_ecosystem_runs_in_the_gate_is_pure() {
    let graph = Graph::read();
    let is_protocol =
        |file: &&String| is_within(file, "ecosystems") && (file.ends_with("::protocol") || file.ends_with("::names"));
    let protocols: Vec<_> = graph.code.keys().filter(is_protocol).map(String::as_str).collect();
    assert!(protocols.len() >= 10, "{protocols:?}");
    let deciding = graph.code.keys().filter(|file| is_among(file, "model policy::table")).map(String::as_str);
    let reached = protocols.iter().flat_map(|file| graph.reach(file)).chain(protocols.clone()).chain(deciding);
    let reached: std::collections::BTreeSet<_> = reached.filter(|file| !is_among(file, PLUMBING)).collect();
    assert_none(reached.into_iter().filter_map(|file| {
        let is_below = is_among(file, "ecosystems model policy config::units");
        let word = IMPURE.iter().find(|word| graph.code[file].contains(*word));
        (!is_below || word.is_some()).then(|| format!("{file} is reached, and has {word:?}"))
    }));
}

#[test]
fn shared_code_names_no_ecosystem() {
    let graph = Graph::read();
    let shared = ["fill", "inspect", "learner", "resolver", "client", "client_settings"]
        .map(|name| format!("ecosystems::{name}"));
    let outside = graph.uses.iter().filter(|(file, _)| {
        !is_within(file, "ecosystems") && !NAME_AN_ECOSYSTEM.iter().any(|module| is_within(file, module))
    });
    assert_none(outside.flat_map(|(file, items)| {
        let particular = items.iter().filter(|item| item.starts_with("ecosystems::") && !shared.contains(item));
        particular.map(move |item| format!("{file} uses {item}"))
    }));
}
