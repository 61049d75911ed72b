use super::*;
use crate::ecosystems::pypi::rule::PypiRule;
use crate::ecosystems::{CARGO, PYPI};

fn one_of_each() -> [String; 4] {
    [release("a-1", "rule"), krate("c", "1.0.0"), image("1", "manifest", &["layer"]), plain(SECRET_URL, "a")]
}

#[test]
fn a_mistake_in_an_allowlist_is_refused_with_its_line() {
    allowlist("version = 1").unwrap();
    for (text, why) in [
        ("\nversion = 2", "list.toml:2: this door reads allowlists of version 1, not 2"),
        ("\ndenny = []", "list.toml:2: unknown key `denny`. Did you mean `deny`?"),
        ("\n[pipy]", "Did you mean `pypi`?"),
        ("\ndeny = ['six']", "list.toml:2: "),
        ("\ntripwires = ['pypi:a@1']", "list.toml:2: "),
        ("\nscripts = 'alow'", "list.toml:2: unknown value `alow`"),
    ] {
        assert_fails(allowlist(text), why);
    }
}

#[test]
fn an_allowlist_may_have_8_mib() {
    // Text at the limit is refused for another reason, which shows that its size was not.
    let padded = |size: usize| format!("'{}", " ".repeat(size - 1));
    assert_fails(allowlist(&padded(8 << 20)), "list.toml:1: ");
    assert_fails(allowlist(&padded((8 << 20) + 1)), "list.toml is over the limit of 8 MiB");
}

#[test]
fn an_allowlist_gives_its_rules_with_their_places_and_its_targets() {
    let list = allowlist("python = '>=3.12'\nplatforms = ['linux/arm64']\npypi.a = '*'\ncargo.c = '*'").unwrap();
    assert_eq!(words(list.rules::<PypiRule>().iter().map(|rule| list.place(rule))), "list.toml:3");
    assert_eq!(words(list.rules_of(CARGO).map(|rule| &rule.name)), "c");
    assert_eq!((&*list.targets().python, &*words(list.targets().platforms)), (">=3.12", "linux/arm64"));
}

#[test]
fn a_damaged_lock_is_refused_with_the_line_of_the_fault() {
    assert_fails(whole_lock("version = 2"), "reads locks of version 1, not 2");
    assert_fails(whole_lock("version = 2\nnew = 1"), "reads locks of version 1, not 2");
    for (pins, why) in [
        ("new = 1".to_owned(), "Restore the lock from version control"),
        (release("A-1", "rule").replace('\'', "\""), "list.lock:3: \"A\" should be spelt \"a\""),
        (krate("c", "1"), "list.lock:7: "),
        (release_of("a-1", "rule", &[wheel("b-1", &[])]), "is not a file of a"),
        (release_of("a-1", "rule", &[sdist("a-1").replace("'sdist'", "'plugin'")]), "its findings do not say so"),
        (plain("https://Data.example/a", "a"), "not a URL as door writes one"),
        ("[[pin]]\npackage = 'pypi:a==1'\nartifacts = []".to_owned(), "has an array of its own"),
        ("[[pin]]\npackage = 'toy:a@1'\nartifacts = []".to_owned(), "toy:a@1 must have one artifact"),
    ] {
        assert_fails(whole_lock(&format!("version = 1\n{pins}")), why);
    }
}

#[test]
fn a_lock_comes_back_whole_from_its_text() {
    let mut lock = lock(&one_of_each());
    lock.sort();
    assert_eq!(whole_lock(&lock.to_text()).unwrap(), lock);
    assert_eq!(words(lock.of(PYPI).map(|pin| &pin.package)), "pypi:a==1");
}

#[test]
fn a_lock_is_written_sorted_with_a_line_for_each_entry() {
    let pins = [
        release_of("b-1", "rule', 'pypi:a==9', 'rule", &[sdist("b-1"), wheel("b-1", &[])]),
        release("a-10", "rule"),
        release("a-9", "rule"),
        format!("[inputs]\npypi = '{}'\n", sha("inputs")),
    ];
    let text = lock(&pins).to_text();
    let names = text.lines().filter_map(|line| line.strip_prefix("name = ")).map(|name| name.trim_matches('"'));
    assert_eq!(words(names).replace("-py3-none-any.whl", ""), "a a-9 a a-10 b b-1 b-1.tar.gz");
    for piece in [
        "\n[inputs]\n",
        "\n[[pypi]]\n",
        "\n[[pypi.files]]\n",
        "\nvia = [\"rule\"]\n",
        "\nvia = [\n    \"rule\",\n    \"pypi:a==9\",\n]\n",
    ] {
        assert!(text.contains(piece), "{piece} in {text}");
    }
}

#[test]
fn a_snapshot_comes_back_from_its_json_without_the_secrets_of_its_urls() {
    let text = format!(
        "scripts = 'allow'\ndeny = ['pypi:d']\ntripwires = ['pypi:t']\nfiles = ['{SECRET_URL}']\n\
         pypi = {{ a = '*', unlocked = '*' }}\ncargo.c = '*'\noci.'r.example/app' = '1'\n{}",
        approval("pypi:a", "sha256", "x")
    );
    let written = snapshot(&text, &one_of_each());
    let json = String::from_utf8(written.to_json()).unwrap();
    assert!(!json.contains("hunter2"), "{json}");
    let read = Snapshot::from_json(json.as_bytes()).unwrap();
    assert_eq!(read.to_json(), json.as_bytes());
    assert_eq!((&read.list, read.scripts, &read.unlocked), (&written.list, written.scripts, &written.unlocked));
    assert_eq!((&read.deny, &read.tripwires, &read.approvals), (&written.deny, &written.tripwires, &written.approvals));
    assert_eq!(read.as_lock().pins.len(), 4);
    assert_eq!(read.pins[..3], written.pins[..3]);

    let starting = |start: &str| Snapshot::from_json(json.replacen("{\"version\":1", start, 1).as_bytes());
    assert_fails(starting("{\"version\":2"), "has version 2. Upgrade door");
    assert_fails(starting("{\"new\":1,\"version\":1"), "is not a policy snapshot of version 1");
}
