use super::*;

const RULES: &str = "pypi.a = '*'\ncargo.c = '*'\noci.'r.example/app' = ['1', '2']\n\
                     files = ['https://data.example/f', 'http://data.example/f', 'https://other.example/f']";

fn joined(head: String, base: String) -> Result<Snapshot> {
    composed(&[(RULES, &[head]), (RULES, &[base])])
}

#[test]
fn one_request_cannot_stand_for_two_digests() {
    let altered = |pin: String, bytes: &str| pin.replace(&sha(bytes).to_string(), &sha("other").to_string());
    for (head, base) in [
        (release("a-1", "rule"), altered(release("a-1", "rule"), &wheel_name("a-1"))),
        (release("a-1", "rule"), altered(release_of("a-1.0", "rule", &[wheel("a-1", &[])]), &wheel_name("a-1"))),
        (krate("c", "1.0.0"), altered(krate("c", "1.0.0"), "c-1.0.0.crate")),
        (image("1", "one", &[]), image("1", "other", &[])),
        (plain("https://data.example/f", "one"), plain("https://data.example/f", "other")),
        (plain("https://data.example/f", "one"), plain("http://data.example/f", "other")),
    ] {
        assert_fails(joined(head, base), "is pinned with two digests");
    }
}

#[test]
fn one_name_cannot_come_from_two_upstreams() {
    let elsewhere = [release("a-2", "rule").replace("'default'", "'other'")];
    let family = composed(&[(RULES, &[release("a-1", "rule")]), ("pypi.a = { upstream = 'other' }", &elsewhere)]);
    assert_fails(family, "pypi:a is pinned with two upstreams, default and other. Make the rules of default, base");
}

#[test]
fn what_two_lists_pin_alike_is_served_once() {
    for (head, base, pins, served) in [
        (release("a-1", "rule"), release("a-1", "rule"), 1, "a-1"),
        (release("a-1", "rule"), release_of("a-1", "rule", &[sdist("a-1")]), 1, "a-1 a-1.tar.gz"),
        (release("a-10", "rule"), release("a-9", "rule"), 2, "a-9 a-10"),
        (krate("c", "1.0.0"), krate("c", "2.0.0"), 2, "c-1.0.0.crate c-2.0.0.crate"),
        (image("1", "one", &[]), image("2", "two", &[]), 2, "manifest manifest"),
        (plain("https://data.example/f", "one"), plain("https://other.example/f", "two"), 2, "f f"),
    ] {
        let snapshot = joined(head, base).unwrap();
        assert_eq!((snapshot.pins.len(), &*files(&snapshot)), (pins, served));
    }
}

#[test]
fn every_finding_of_either_lock_counts() {
    let head = release_with("a-1", &["findings = [{ kind = 'plugin' }]"]);
    let base = release_with("a-1", &["findings = [{ kind = 'plugin' }, { kind = 'pth' }]"]);
    for snapshot in [joined(head.clone(), base.clone()).unwrap(), joined(base, head).unwrap()] {
        let row = snapshot.rows().next().unwrap();
        assert_eq!((row.findings().len(), snapshot.blocking(row).count()), (2, 1));
    }
}

#[test]
fn layers_are_joined_but_a_wheel_keeps_one_metadata_file() {
    let parts = |snapshot: Snapshot| Vec::from_iter(snapshot.pins[0].artifacts[0].parts.iter().map(|p| p.blob.sha256));
    let images = joined(image("1", "one", &["amd64"]), image("1", "one", &["arm64"])).unwrap();
    assert_eq!(parts(images), ["amd64", "one", "arm64"].map(sha));
    let with_metadata = |bytes| release_with("a-1", &[&format!("metadata = {{ {} }}", blob(bytes))]);
    assert_eq!(parts(joined(with_metadata("first"), with_metadata("second")).unwrap()), [sha("first")]);
}
