//! The chain from a signature to a deb, and where a deb comes from once its mirror has dropped it.

use std::fs;

use super::{LIST, LOCK, deb, pinned, with_debs, with_suites};
use crate::support::{Project, Reply, SigningKey, Suite, Upstream, gzip};

/// Spoils a suite, and expects `door allow` to say `why` and to change nothing.
#[track_caller]
fn is_refused(why: &str, spoil: impl FnOnce(&Suite, &Upstream, &Project)) {
    let suite = Suite::new("stable", [deb("a 1")]);
    let (project, upstream) = with_suites(std::slice::from_ref(&suite));
    spoil(&suite, &upstream, &project);
    let before = project.read(LIST);
    let output = project.door(&["allow", "apt:a"]).says(why);
    assert!(matches!(output.code, Some(1 | 2)), "{output:?}");
    assert!(
        !project.path(LOCK).exists() && project.read(LIST) == before && project.files(".door/store/sha256").is_empty()
    );
}

fn release(suite: &Suite) -> String {
    suite.release(Suite::INDEX, &gzip(suite.index().as_bytes()))
}

#[test]
fn a_release_needs_a_good_signature_over_all_of_it() {
    let signed = |suite: &Suite| SigningKey::usual().sign(&release(suite));
    type Forge<'a> = &'a dyn Fn(&Suite) -> String;
    let forgeries: [(&str, Forge); 5] = [
        ("by no key in `keyrings`", &|suite| SigningKey::new().sign(&release(suite))),
        ("its signature is wrong", &|suite| signed(suite).replace("Origin: Debian", "Origin: Other")),
        ("not a signed message", &release),
        ("not a signed message", &|suite| format!("Origin: Other\n\n{}", signed(suite))),
        ("not a signed message", &|suite| format!("{}\nOrigin: Other\n", signed(suite))),
    ];
    for (why, forge) in forgeries {
        is_refused(why, |suite, upstream, _| drop(upstream.add_file(&suite.at("InRelease"), forge(suite))));
    }
    is_refused("has no `keyrings`", |_, _, project| project.configure("upstream.apt.debian.keyrings = []"));
    is_refused("is not a keyring", |_, _, project| drop(project.write("usual.asc", "nonsense")));
}

#[test]
fn a_detached_signature_counts_and_none_counts_only_if_the_operator_says_so() {
    let suite = Suite::new("stable", ["a 1", "b 1"].map(deb));
    let (project, upstream) = with_suites(std::slice::from_ref(&suite));
    upstream.answer(&suite.at("InRelease"), Reply::new(404));
    upstream.add_file(&suite.at("Release"), release(&suite));
    project.door(&["allow", "apt:a"]).exits(1).says("it is not signed");
    upstream.add_file(&suite.at("Release.gpg"), SigningKey::usual().sign_detached("another text"));
    project.door(&["allow", "apt:a"]).exits(1).says("its signature is wrong");
    upstream.add_file(&suite.at("Release.gpg"), SigningKey::usual().sign_detached(&release(&suite)));
    project.door(&["allow", "apt:a"]).success();
    upstream.answer(&suite.at("Release.gpg"), Reply::new(404));
    project.configure("upstream.apt.debian.unsigned = true");
    project.door(&["allow", "apt:b"]).success();
    project.door(&["boundary"]).success().says("unsigned");
}

#[test]
fn a_release_that_has_expired_or_is_from_the_future_is_refused() {
    for (why, fields) in [
        (
            "it expired at 2024-01-09",
            "Date: Tue, 02 Jan 2024 03:04:05 UTC\nValid-Until: Tue, 09 Jan 2024 03:04:05 UTC\n",
        ),
        ("it is dated 2999", "Date: Tue, 01 Jan 2999  3:04:05 +0000\n"),
        ("is not a date", "Valid-Until: soon\n"),
    ] {
        is_refused(why, |suite, upstream, _| Suite { fields: fields.into(), ..suite.clone() }.publish(upstream));
    }
}

#[test]
fn an_index_or_a_deb_with_other_bytes_is_refused() {
    is_refused("does not have the digest that the Release gives", |suite, upstream, _| {
        upstream.corrupt(&suite.at(Suite::INDEX))
    });
    is_refused("The download was thrown away", |_, upstream, _| upstream.corrupt("/debian/pool/a_1_amd64.deb"));
    for (why, from, to) in [
        ("not a plain path", "pool/", "../other/"),
        ("no SHA256 field", "SHA256", "MD5sum"),
        ("not a relation", "Size", "Depends: b (>= \nSize"),
    ] {
        is_refused(why, |suite, upstream, _| {
            suite.publish_index(upstream, gzip(suite.index().replace(from, to).as_bytes()))
        });
    }
}

#[test]
fn an_index_that_unpacks_without_end_is_refused() {
    is_refused("unpacks to over the limit", |suite, upstream, _| {
        suite.publish_index(upstream, gzip(&vec![b'\n'; 1 << 20]).repeat(2000));
    });
}

#[test]
fn a_deb_that_was_replaced_under_its_name_is_never_taken() {
    let (project, upstream) = with_debs([deb("a 1")]);
    project.door(&["allow", "apt:a"]).success();
    let before = project.read(LOCK);
    Suite::new("stable", [deb("a 1").file("extra", "")]).publish(&upstream);
    project.door(&["lock", "--upgrade"]).exits(1).says("HASH CHANGED for apt:a=1");
    project.door(&["scan"]).says("apt:a=1").says("now gives sha256");
    assert_eq!(project.read(LOCK), before);
}

#[test]
fn an_index_is_downloaded_once_and_a_new_release_alone_changes_no_lock() {
    let suite = Suite::new("stable", [deb("a 1")]);
    let (project, upstream) = with_suites(std::slice::from_ref(&suite));
    project.door(&["allow", "apt:a"]).success();
    let before = project.read(LOCK);
    Suite { fields: "Version: 2\nDate: Fri, 02 Feb 2024 00:00:00 UTC\n".into(), ..suite.clone() }.publish(&upstream);
    project.door(&["lock", "--upgrade"]).success();
    assert_eq!((upstream.hits(&suite.at(Suite::INDEX)), project.read(LOCK)), (1, before));
}

#[test]
fn a_dropped_deb_is_refilled_from_an_archive() {
    for (archive, kept_at) in [("/old/", "/old"), ("/dated/{date}/", "/dated/20240103T090405Z")] {
        let (project, upstream) = with_debs([deb("a 1+b1")]);
        project.door(&["allow", "apt:a"]).success();
        upstream.answer("/debian/pool/a_1+b1_amd64.deb", Reply::new(404));
        project.door(&["fetch"]).success();
        fs::remove_dir_all(project.path(".door/store")).unwrap();
        project.door(&["fetch"]).exits(1).says("`archives`");
        upstream.add_file(&format!("{kept_at}/pool/a_1+b1_amd64.deb"), deb("a 1+b1").bytes());
        project.configure(&format!("upstream.apt.debian.archives = [{:?}]", upstream.url(archive)));
        project.door(&["fetch"]).success();
    }
}

#[test]
fn as_of_needs_a_dated_archive_unless_the_suite_is_older() {
    let (project, upstream) = with_debs([deb("a 2")]);
    project.door(&["allow", "apt:a", "--as-of", "2024-06-01"]).success();
    project.door(&["allow", "--as-of", "2023-06-01T00:00:00Z"]).exits(1).says("a dated archive");
    let fields = "Date: Wed, 31 May 2023 00:00:00 UTC\nValid-Until: Wed, 07 Jun 2023 00:00:00 UTC\n".into();
    Suite { root: "dated/20230601T000000Z".into(), fields, ..Suite::new("stable", [deb("a 1")]) }.publish(&upstream);
    upstream.add_file("/dated/20230531T060000Z/pool/a_1_amd64.deb", deb("a 1").bytes());
    project.configure(&format!("upstream.apt.debian.archives = [{:?}]", upstream.url("/dated/{date}/")));
    project.door(&["allow", "--as-of", "2023-06-01T00:00:00Z"]).success();
    assert_eq!(pinned(&project, "default"), "a=1");
    project.serve().get("/apt/debian/pool/a_1_amd64.deb").expect(200);
}

#[test]
fn an_older_release_than_the_locks_upgrades_nothing() {
    let (project, upstream) = with_debs([deb("a 2")]);
    project.door(&["allow", "apt:a"]).success();
    let fields = "Origin: Debian\nDate: Sun, 01 Jan 2017 00:00:00 UTC\n".into();
    Suite { fields, ..Suite::new("stable", ["a 1", "b 1"].map(deb)) }.publish(&upstream);
    project.door(&["lock", "--upgrade"]).exits(1).says("is older than the one of 2024");
    project.door(&["allow", "apt:b"]).success().says("is older than the one of 2024");
    assert_eq!(pinned(&project, "default"), "a=2 b=1");
}

#[test]
fn an_index_is_taken_in_whichever_listed_form_is_there() {
    let suite = Suite::new("stable", [deb("a 1")]);
    let (project, upstream) = with_suites(std::slice::from_ref(&suite));
    let absent = ["", ".xz", ".zst"].map(|end| format!(" {} 1 main/binary-amd64/Packages{end}\n", "0".repeat(64)));
    upstream.add_file(&suite.at("InRelease"), SigningKey::usual().sign(&(release(&suite) + &absent.concat())));
    project.door(&["allow", "apt:a"]).success();
    assert_eq!(pinned(&project, "default"), "a=1");
}

#[test]
fn a_bucket_may_forbid_what_it_lacks() {
    let suite = Suite::new("stable", [deb("a 1")]);
    let (project, upstream) = with_suites(std::slice::from_ref(&suite));
    for file in ["InRelease", "Release", "Release.gpg", "main/binary-amd64/Packages.xz"] {
        upstream.answer(&suite.at(file), Reply::new(403));
    }
    project.door(&["allow", "apt:a"]).exits(1).says("403 Forbidden").says("login");
    upstream.restore(&suite.at("Release"));
    let absent = format!(" {} 1 main/binary-amd64/Packages.xz\n", "0".repeat(64));
    upstream.add_file(&suite.at("Release"), release(&suite) + &absent);
    project.door(&["allow", "apt:a"]).exits(1).says("it is not signed");
    project.configure("upstream.apt.debian.unsigned = true");
    project.door(&["allow", "apt:a"]).success();

    upstream.answer("/debian/pool/a_1_amd64.deb", Reply::new(403));
    fs::remove_dir_all(project.path(".door/store")).unwrap();
    project.door(&["fetch"]).exits(1).says("403 Forbidden").says("`archives`");
    upstream.add_file("/old/pool/a_1_amd64.deb", deb("a 1").bytes());
    project.configure(&format!("upstream.apt.debian.archives = [{:?}]", upstream.url("/old/")));
    project.door(&["fetch"]).success();
}
