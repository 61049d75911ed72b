//! Pages that repeat a package's text, where that text makes them archives.

use serde_json::json;

use crate::support::{Build, Channel, Crate, Deb, NodePackage, Project, Suite, Upstream};

/// Serves a page that has `publish`'s text, first as zeros and then with a tar header that is `skipped` bytes off
/// the page's blocks. Gives the second project.
fn assert_refused(path: &str, skipped: usize, culprit: &str, publish: impl Fn(&str) -> Project) -> Project {
    let mut text = "0".repeat(2000);
    let page = publish(&text).serve().get(path).expect(200).body.split_off(skipped);
    let start = page.windows(text.len()).position(|bytes| bytes == text.as_bytes()).unwrap();
    // The first block whose numbers all lie in the text.
    let block = start.saturating_sub(100).next_multiple_of(512);
    let sum = page[block..][..512].iter().map(|byte| u32::from(*byte)).sum::<u32>() - 8 * u32::from(b'0' - b' ');
    text.replace_range(block + 148 - start..block + 156 - start, &format!("{sum:08o}"));
    let project = publish(&text);
    let refusal = project.serve().get(path).expect(403).text();
    assert!(refusal.contains("reads as an archive") && refusal.contains(culprit), "{refusal}");
    assert_eq!(project.requests().last().unwrap()["reason"], "denied");
    project.door(&["audit", "replay"]).success();
    project
}

#[test]
fn a_licence_makes_no_tar_of_npms_pages() {
    for path in ["/npm/e/1.0.0", "/npm/e/latest", "/npm/e"] {
        assert_refused(path, 0, "npm:e", |text| {
            let upstream = Upstream::start();
            NodePackage::new("e", "1.0.0", json!({"license": text})).publish(&upstream);
            let project = Project::new(&upstream);
            NodePackage::configure(&project, &upstream);
            project.door(&["allow", "npm:e"]).success();
            project
        });
    }
}

#[test]
fn a_field_makes_no_tar_of_a_crates_index() {
    assert_refused("/cargo/index/1/e", 0, "cargo:e", |text| {
        let upstream = Upstream::start();
        upstream.add_crate(&Crate::new("e", "1.0.0").index_field("links", text));
        Project::locked(&upstream, "[cargo]\ne = \"1\"\n")
    });
}

#[test]
fn a_licence_makes_no_tar_of_a_channels_index_and_a_denial_opens_it_again() {
    for (name, frame) in [("repodata.json", 0), ("repodata.json.zst", 0), ("repodata.json.zst", 9)] {
        let path = format!("/conda/main/linux-64/{name}");
        let project = assert_refused(&path, frame, "conda:e=1", |text| {
            let upstream = Upstream::start();
            let (project, main) = (Project::new(&upstream), Channel::at(&upstream, "main"));
            main.publish(&[Build::new("e", "1").with("license", text), Build::new("f", "1")]);
            main.configure(&project);
            project.door(&["allow", "conda:e", "conda:f"]).success();
            project
        });
        project.allowlist("default", &format!("deny = [\"conda:e\"]\n{}", project.read(super::LIST)));
        project.serve().get(&path).expect(200);
    }
}

#[test]
fn a_description_makes_no_tar_or_zip_of_apts_index() {
    let path = "/apt/debian/dists/stable/main/binary-amd64/Packages";
    let publish = |text: &str| {
        let upstream = Upstream::start();
        let debs = [Deb::new("d", "1"), Deb::new("e", "1").field(&format!("Description: {text}")), Deb::new("f", "1")];
        Suite::new("stable", debs).publish(&upstream);
        let project = Project::new(&upstream);
        Suite::configure(&project, &upstream, "debian", &["stable"]);
        project.door(&["allow", "apt:d", "apt:e", "apt:f", "--no-dependencies"]).success();
        project
    };
    assert_refused(path, 0, "apt:e=1", publish);
    let page = publish("PK\x05\x06.").serve().get(path);
    assert!(!page.text().contains("PK\x05\x06"), "{}", page.text());
}
