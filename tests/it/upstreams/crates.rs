//! Cargo indexes as they really are.

use serde_json::json;

use super::*;
use crate::support::{Crate, assert_each, catalogue};

#[test]
fn every_field_of_an_index_line_is_served_as_it_came() {
    let package = Crate::new("adder", "1.0.0")
        .index_field("rust_version", "1.70")
        .index_field("v", 2)
        .index_field("features2", json!({ "fast": [] }))
        .index_field("links", "z")
        .index_field("not-invented-yet", json!([1.50, "é"]));
    let line = package.index_line().replace("\":", "\": ");
    let upstream = Upstream::start();
    upstream.add_crate(&package);
    upstream.answer("/index/ad/de/adder", Reply::ok("binary/octet-stream", format!("{{\"cut\r\n\r\n{line}\r\n")));
    let project = Project::locked(&upstream, ADDER);
    assert_eq!(project.serve().get("/cargo/index/ad/de/adder").expect(200).text(), line + "\n");
}

#[test]
fn a_dl_template_is_filled_in_the_crates_own_case_and_nothing_is_appended() {
    let (upstream, package) = (Upstream::start(), Crate::new("Abc", "1.0.0"));
    upstream.add_crate(&package);
    set_dl(&upstream, &upstream.url("/dl/{prefix}/{crate}/{version}/{sha256-checksum}"));
    let path = format!("/dl/3/A/Abc/1.0.0/{}", package.sha256());
    upstream.add_file(&path, package.bytes());
    let project = Project::locked(&upstream, "[cargo]\nabc = \"1\"");
    empty_store(&project);
    assert_eq!(project.serve().get(&package.door_path()).expect(200).body, package.bytes());
    assert_eq!((upstream.hits(&path), upstream.hits(&package.upstream_path())), (2, 0));
}

#[test]
fn build_metadata_is_never_read_as_a_space() {
    let (upstream, package) = (Upstream::start(), Crate::new("toml", "1.0.2+spec-1.1.0"));
    upstream.add_crate(&package);
    let project = Project::locked(&upstream, "[cargo]\ntoml = \"=1.0.2\"");
    assert!(upstream.requests().iter().any(|request| request.target == "/crates/toml/1.0.2%2Bspec-1.1.0/download"));
    let door = project.serve();
    for path in [package.door_path(), package.door_path().replace('+', "%2B")] {
        assert_eq!(door.get(&path).expect(200).body, package.bytes());
    }
}

#[test]
fn a_name_is_found_with_the_other_separator() {
    let upstream = Upstream::start();
    upstream.add_crate(&Crate::new("a_b_c", "1.0.0"));
    assert!(Project::locked(&upstream, "[cargo]\na-b-c = \"1\"").read("allowlists/default.lock").contains("a_b_c"));
}

#[test]
fn a_url_that_is_no_index_is_not_mistaken_for_a_missing_crate() {
    let upstream = Upstream::with_catalogue();
    let project = allowing(&upstream, ADDER);
    upstream.answer("/index/*", Reply::ok("text/html", "<html>Please sign in</html>"));
    project.door(&["lock"]).exits(1).says("not a cargo index line");
    upstream.answer("/index/*", Reply::new(404));
    project.door(&["lock"]).exits(1).says("no config.json");
}

#[test]
fn an_error_page_with_status_200_is_never_kept_as_a_crate() {
    let (upstream, package) = (Upstream::with_catalogue(), catalogue::krate("adder", "1.0.0"));
    upstream.answer(&package.upstream_path(), Reply::ok("application/json", "{\"errors\":[]}"));
    let project = allowing(&upstream, ADDER);
    project.door(&["lock"]).exits(1).says(&package.sha256()).says("cargo:adder@1.0.0");
    assert_nothing_kept(&project);
    upstream.restore(&package.upstream_path());
    project.door(&["lock"]).success();
    assert_each(upstream.requests(), |request| request.header("user-agent").unwrap().starts_with("necessary-door/"));
}

#[test]
fn downloads_that_have_moved_are_found_by_reading_dl_again() {
    let upstream = Upstream::with_catalogue();
    upstream.on("/index/config.json", |exchange| match exchange.earlier {
        0 => exchange.send_edited(|usual| edit_json(usual, |config| config["dl"] = "/old".into())),
        _ => exchange.send_usual(),
    });
    Project::locked(&upstream, ADDER);
    assert_eq!(upstream.hits("/old/adder/1.0.0/download"), 1);
}
