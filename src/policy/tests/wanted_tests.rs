use super::*;
use crate::digest::Blob;
use crate::policy::{Table, Wanted};

#[test]
fn blocked_denied_and_tripwired_pins_are_not_fetched() {
    let blocked = |stem| release_with(stem, &["findings = [{ kind = 'pth' }]"]);
    let pins = [release("a-1", "rule"), blocked("a-2"), blocked("a-3"), blocked("a-4"), release("a-5", "rule")];
    let table = Table::new(snapshot("pypi.a = '*'\ndeny = ['pypi:a==4']\ntripwires = ['pypi:a==5']", &pins));
    assert_eq!(words(table.wanted().iter().map(|wanted| &wanted.package)), "pypi:a==1");
    assert_eq!(table.blocked(), 2);
    let refused = table.snapshot().rows().filter_map(|row| table.refusal(row)?.package);
    assert_eq!(words(refused), "pypi:a==2 pypi:a==3 pypi:a==4 pypi:a==5");
}

#[test]
fn metadata_is_read_out_of_its_wheel_and_a_layer_is_downloaded() {
    let metadata = format!("metadata = {{ {} }}", blob("metadata"));
    let lock = lock(&[release_with("a-1", &[&metadata]), image("1", "manifest", &["layer"])]);
    let wanted = Vec::from_iter(lock.rows().flat_map(Wanted::all));
    let blobs = Vec::from_iter(wanted.iter().map(|wanted| wanted.blob));
    assert_eq!(blobs, [&*wheel_name("a-1"), "metadata", "layer", "manifest"].map(Blob::of));
    assert_eq!(Vec::from_iter(wanted.iter().map(Wanted::upstream)), ["default", "default", "", ""]);
    assert_eq!(Vec::from_iter(wanted.iter().map(|one| one.is_part("metadata"))), [false, true, false, false]);
    assert_eq!(Vec::from_iter(wanted.iter().map(Wanted::derived_from)), [None, Some(wanted[0].clone()), None, None]);
}

#[test]
fn a_whole_url_stands_for_its_redacted_form_with_the_same_bytes() {
    let wanted = |name: &str, bytes: &str| Wanted::unpinned(package(name), Blob::of(bytes));
    let whole = format!("file:{SECRET_URL}");
    let redacted = package(&whole).to_string();
    for (own, other, bytes, expected) in [
        (&*whole, &*whole, "x", true),
        (&whole, &redacted, "x", true),
        (&whole, &redacted, "y", false),
        (&redacted, &whole, "x", false),
        (&whole, "file:https://data.example/b", "x", false),
        ("pypi:a==1", "pypi:a==1", "x", true),
        ("pypi:a==1", "pypi:a==2", "x", false),
    ] {
        assert_eq!(wanted(own, "x").stands_for(&wanted(other, bytes)), expected, "{own} for {other}");
    }
}
