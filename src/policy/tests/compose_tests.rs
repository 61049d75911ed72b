use super::*;

#[test]
fn a_pin_is_served_only_while_its_reasons_lead_back_to_the_allowlist() {
    let pins = [
        release("a-1", "rule"),
        release("a-2", "rule"),
        release("b-1", "pypi:a==1"),
        release("c-1", "pypi:b==1"),
        release("d-1", "lockfile:uv.lock"),
        release("e-1", "project:app"),
        release("f-1", "pypi:d==1"),
        release("x-1", "pypi:y==1"),
        release("y-1", "pypi:x==1"),
    ];
    for (text, served, unlocked) in [
        ("", "", ""),
        ("pypi.a = '*'", "a-1 a-2 b-1 c-1", ""),
        ("pypi.A = '==1'", "a-1 b-1 c-1", ""),
        ("pypi.a = '==2'", "a-2", ""),
        ("pypi.a = '==3'", "", "pypi:a"),
        ("pypi.a = { version = '==1', dependencies = false }", "a-1", ""),
        ("pypi.a = { upstream = 'other' }", "", "pypi:a"),
        ("cargo.a = '*'", "", "cargo:a"),
        ("pypi.x = '*'", "x-1 y-1", ""),
        ("lockfiles = ['uv.lock']", "d-1 f-1", ""),
        ("projects = ['app']", "e-1", ""),
        ("lockfiles = ['app']\nprojects = ['uv.lock']", "", ""),
    ] {
        let snapshot = snapshot(text, &pins);
        assert_eq!((&*files(&snapshot), &*words(&snapshot.unlocked)), (served, unlocked), "{text}");
    }
}

#[test]
fn build_requirements_are_served_only_for_a_source_that_may_be_built() {
    let pins = [
        release_of("a-1", "lockfile:uv.lock", &[wheel("a-1", &[]), sdist("a-1")]),
        release("tool-1", "build:pypi:a==1"),
    ];
    let approved = approval("pypi:a", "sha256", "a-1.tar.gz");
    for (text, served) in [
        ("pypi.a = '*'", "a-1 a-1.tar.gz"),
        ("pypi.a = '*'\nscripts = 'allow'", "a-1 a-1.tar.gz tool-1"),
        (&format!("pypi.a = '*'\n{approved}"), "a-1 a-1.tar.gz tool-1"),
        (&format!("pypi.a = {{ dependencies = false }}\n{approved}"), "a-1 a-1.tar.gz tool-1"),
        (&format!("lockfiles = ['uv.lock']\n{approved}"), "a-1 a-1.tar.gz tool-1"),
        (&format!("pypi.a = '*'\nsdists = 'never'\n{approved}"), "a-1"),
        (&approved, ""),
    ] {
        assert_eq!(files(&snapshot(text, &pins)), served, "{text}");
    }
}

#[test]
fn digests_in_a_rule_keep_out_other_files_of_the_versions_that_it_admits() {
    let pins = [
        release_of("a-1", "lockfile:uv.lock", &[wheel("a-1", &[]), sdist("a-1")]),
        release("a-2", "lockfile:uv.lock"),
        release("b-1", "lockfile:uv.lock"),
    ];
    let only = |version: &str, file: &str| format!("{{ version = '{version}', sha256 = ['{}'] }}", sha(file));
    let (the_wheel, the_sdist) = (only("==1", &wheel_name("a-1")), only("==1", "a-1.tar.gz"));
    for (rules, served, unlocked) in [
        ("'*'".to_owned(), "a-1 a-1.tar.gz a-2 b-1", ""),
        (the_wheel.clone(), "a-1 a-2 b-1", ""),
        (format!("['*', {the_sdist}]"), "a-1.tar.gz a-2 b-1", ""),
        (format!("[{the_wheel}, {the_sdist}]"), "a-1 a-1.tar.gz a-2 b-1", ""),
        (only("*", "another file"), "b-1", "pypi:a"),
    ] {
        let snapshot = snapshot(&format!("lockfiles = ['uv.lock']\npypi.A = {rules}"), &pins);
        assert_eq!((&*files(&snapshot), &*words(&snapshot.unlocked)), (served, unlocked), "{rules}");
    }
}

#[test]
fn an_excluded_file_is_traced_to_the_line_of_its_rule() {
    let list = allowlist(&format!("[pypi]\nb = '*'\na = {{ sha256 = ['{}'] }}", sha(&wheel_name("a-1")))).unwrap();
    let lock = lock(&[release("a-1", "rule"), release("a-2", "rule"), release("b-1", "rule")]);
    let hashes = crate::policy::Hashes::of(&list);
    assert_eq!(Vec::from_iter(lock.rows().map(|row| hashes.excluding(row))), [None, Some(3), None]);
}

#[test]
fn the_earlier_date_of_a_list_and_its_base_holds_and_an_unknown_date_is_never_old() {
    let pins = [
        release_with("a-1", &["uploaded = '2020-01-01T00:00:00Z'"]),
        release_with("a-2", &["uploaded = '2020-01-01T00:00:01Z'"]),
        release("a-3", "rule"),
        plain("https://data.example/dateless", "x"),
    ];
    let (early, late) = ("as_of = '2020-01-01'", "as_of = '2021-01-01'");
    for (head, base, served) in [
        ("", "", "a-1 a-2 a-3 dateless"),
        (late, "", "a-1 a-2 dateless"),
        ("", early, "a-1 dateless"),
        (early, late, "a-1 dateless"),
        (late, early, "a-1 dateless"),
    ] {
        let base = format!("{base}\npypi.a = '*'\nfiles = ['https://data.example/dateless']");
        assert_eq!(files(&composed(&[(head, &[]), (&base, &pins)]).unwrap()), served, "{head} on {base}");
    }
}

#[test]
fn a_base_passes_on_denials_tripwires_and_approvals_but_no_settings() {
    let head = "deny = ['pypi:d1']\ntripwires = ['pypi:t1']\npypi.a = '*'";
    let base = format!(
        "deny = ['pypi:d2']\ntripwires = ['pypi:t2']\nscripts = 'allow'\nsdists = 'never'\nas_of = '2000-01-01'\n{}",
        approval("pypi:b", "sha256", "b")
    );
    let snapshot = composed(&[(head, &[release_of("a-1", "rule", &[sdist("a-1")])]), (&base, &[])]).unwrap();
    assert_eq!(snapshot.list, "default");
    assert_eq!(words(&snapshot.deny), "pypi:d1 pypi:d2");
    assert_eq!(words(&snapshot.tripwires), "pypi:t1 pypi:t2");
    assert_eq!(words(snapshot.approvals.iter().map(|approval| &approval.package)), "pypi:b");
    assert_eq!(files(&snapshot), "a-1.tar.gz");
    assert_eq!(snapshot.rows().flat_map(|row| snapshot.blocking(row)).count(), 1);
}

#[test]
fn a_rule_does_not_reach_into_the_lock_of_another_list() {
    let snapshot = composed(&[("pypi.a = '*'", &[]), ("", &[release("a-1", "rule")])]).unwrap();
    assert_eq!((&*files(&snapshot), &*words(&snapshot.unlocked)), ("", "pypi:a"));
}

#[test]
fn a_pattern_that_matches_only_inside_a_secret_still_holds_once_the_url_is_redacted() {
    let pins = [plain(SECRET_URL, "a"), plain("https://data.example/b", "b")];
    for (pattern, is_matched, patterns) in [
        ("file:*hunter*", true, 2),
        ("file:https://data.example/*", true, 1),
        ("file:https://other.example/*", false, 1),
    ] {
        let rules = format!("files = ['{SECRET_URL}', 'https://data.example/b']");
        let json = snapshot(&format!("deny = ['{pattern}']\ntripwires = ['{pattern}']\n{rules}"), &pins).to_json();
        let read = Snapshot::from_json(&json).unwrap();
        for found in [&read.deny, &read.tripwires] {
            assert_eq!(found.iter().any(|one| one.matches(&read.pins[0].package)), is_matched, "{pattern}");
            assert_eq!(found.len(), patterns, "{pattern}");
        }
    }
}
