use super::*;

#[test]
fn an_approval_covers_its_own_file_or_the_same_code_of_its_own_package() {
    let code = |kind: &str| format!("{{ kind = '{kind}', sha256 = '{}' }}", sha("code"));
    let of_file = |package| approval(package, "sha256", &wheel_name("a-1"));
    let of_code = |package| approval(package, "finding_sha256", "code");
    for (findings, approvals, blocking) in [
        (code("pth"), String::new(), 1),
        (code("plugin"), String::new(), 0),
        (code("pth"), "scripts = 'allow'".to_owned(), 0),
        (code("pth"), of_file("pypi:a==1"), 0),
        (code("pth"), of_file("pypi:b"), 1),
        (code("pth"), of_file("cargo:a"), 1),
        (code("pth"), approval("pypi:a==1", "sha256", "another file"), 1),
        (code("pth"), approval("pypi:a==1", "sha256", "code"), 1),
        (code("pth"), of_code("pypi:a==7"), 0),
        (code("pth"), of_code("pypi:b"), 1),
        (code("pth"), approval("pypi:a", "finding_sha256", "other code"), 1),
        (code("replaces-tool"), of_code("pypi:a"), 1),
        ("{ kind = 'pth' }".to_owned(), approval("pypi:a", "sha256", "another file"), 1),
        (format!("{}, {}", code("pth"), code("replaces-tool")), of_code("pypi:a"), 1),
        (format!("{}, {}", code("pth"), code("replaces-tool")), of_file("pypi:a"), 0),
    ] {
        let pins = [release_with("a-1", &[&format!("findings = [{findings}]")])];
        let snapshot = snapshot(&format!("pypi.a = '*'\n{approvals}"), &pins);
        assert_eq!(snapshot.blocking(snapshot.rows().next().unwrap()).count(), blocking, "{findings}\n{approvals}");
    }
}

#[test]
fn an_approval_ends_at_the_moment_that_it_expires() {
    let lasting = |name: &str| approval(name, "sha256", "x");
    let until = |name: &str, date: &str| format!("{}expires = '{date}'\n", lasting(name));
    let approvals = [
        until("pypi:past", "2025-05-31"),
        until("pypi:now", NOW),
        until("pypi:later", "2026-01-01"),
        until("pypi:soon", "2025-06-02"),
        lasting("pypi:always"),
    ];
    let mixed = snapshot(&approvals.concat(), &[]);
    assert_eq!(words(mixed.approvals.iter().map(|one| &one.package)), "pypi:later pypi:soon pypi:always");
    assert_eq!(mixed.expires(), Some(day("2025-06-02")));
    assert_eq!(snapshot(&lasting("pypi:a"), &[]).expires(), None);
}

#[test]
fn an_approval_needs_one_digest_a_reason_and_a_name() {
    let whole = approval("pypi:a", "sha256", "x");
    for (text, why) in [
        (format!("{whole}finding_sha256 = '{}'", sha("x")), "list.toml:1: an approval needs one of"),
        (approval("pypi:a", "# sha256", "x"), "needs one of"),
        (whole.replace("'read'", "' '"), "needs a `reason` and a `by`"),
        (whole.replace("'me'", "' '"), "needs a `reason` and a `by`"),
    ] {
        assert_fails(allowlist(&text), why);
    }
}
