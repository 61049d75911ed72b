//! What is kept of many pages or entries has a total, which is checked before they are parsed.

use serde_json::json;

use super::*;
use crate::support::{Build, Channel, Deb, Model, Module, ModuleProxy, NodePackage, Release, Repository, Suite, gzip};

fn lock_with_index(index: &[u8]) -> Output {
    let (upstream, suite) = (Upstream::start(), Suite::new("stable", [Deb::new("libx", "1")]));
    let project = unlocked(&upstream, "[apt]\nlibx = '*'");
    suite.publish(&upstream);
    suite.publish_index(&upstream, [index, &gzip(suite.index().as_bytes())].concat());
    Suite::configure(&project, &upstream, "debian", &["stable"]);
    lock_within_a_gibibyte(&project)
}

/// The first file is the list's lockfile.
fn lock_from(files: &[(&str, &str)]) -> Output {
    let project = unlocked(&Upstream::start(), &format!("lockfiles = ['../{}']", files[0].0));
    files.iter().for_each(|(name, text)| drop(project.write(name, text)));
    lock_within_a_gibibyte(&project)
}

#[test]
fn a_deb_that_provides_many_names_is_held_once() {
    let entry = format!("Package: {}\nProvides: {}b\n\n", "a".repeat(500_000), "b,".repeat(3000));
    lock_with_index(&gzip(entry.as_bytes())).success();
}

#[test]
fn a_suites_index_is_read_in_pieces() {
    let others = String::from_iter((0..9).map(|n| format!("Package: p{n}\nX: {}\n\n", "x".repeat(300_000))));
    lock_with_index(&gzip(&[others.as_bytes(), b"Package: odd\nX: \xff\n\n"].concat())).success();
    lock_with_index(&gzip(&vec![0xff; 1 << 20]).repeat(2)).exits(1).says("limit of 1 MiB");
    let version = gzip(format!("Package: libx\nX: {}\n\n", "x".repeat(1_000_000)).as_bytes());
    lock_with_index(&version.repeat(17)).exits(1).says("its versions are over the limit of 16 MiB");
}

#[test]
fn the_debs_on_offer_have_a_limit_together() {
    let needs = format!("Depends: {}a", "a,".repeat(400_000));
    let debs = ["2", "3", "4"].map(|version| Deb::new("libx", version).field(&needs).with_bytes(Vec::new()));
    lock_with_index(&gzip(Suite::new("stable", debs).index().as_bytes())).exits(1).says("limit of 256 MiB");
}

#[test]
fn a_repositorys_refs_have_a_limit_and_only_the_first_has_capabilities() {
    let upstream = Upstream::start();
    let project = unlocked(&upstream, "[git]\n'forge.example/o/r' = 'main'");
    Repository::configure(&project, &upstream);
    let repository = Repository::new("r", &[("a", "text")], "2024-01-01T00:00:00Z");
    repository.publish(&upstream);
    let (path, packet) = ("/forge/o/r.git/info/refs", |line: String| format!("{:04x}{line}", line.len() + 4));
    let refs = String::from_utf8(upstream.file(path).unwrap()).unwrap();
    upstream.answer(path, flood(&refs, &packet(format!("{} refs/tags/a\n", repository.commit)), 62, ""));
    lock_within_a_gibibyte(&project).exits(1).says("the branches and tags are over the limit of 256 MiB");
    upstream
        .answer(path, flood(&refs, &packet(format!("{} HEAD\0{}", repository.commit, "a ".repeat(30_000))), 42, ""));
    lock_within_a_gibibyte(&project).success();
}

#[test]
fn a_hubs_listings_have_a_limit() {
    let upstream = Upstream::start();
    let project = unlocked(&upstream, "[hf]\n'o/m' = 'main'");
    Model::configure(&project, &upstream);
    Model::new("o/m", "2024-01-01T00:00:00Z").publish(&upstream);
    upstream.answer("/hub/api/models/o/m/tree/*", flood("[", "{},", 12, "{}]"));
    lock_within_a_gibibyte(&project).exits(1).says("limit of 384 MiB");
}

#[test]
fn a_registrys_entries_have_limits_alone_and_together() {
    for (systems, says) in [(700_000, "64 MiB once parsed"), (600_000, "entries are over the limit of 256 MiB")] {
        let upstream = Upstream::start();
        let project = unlocked(&upstream, "[npm]\na = { keep = 'all' }");
        NodePackage::configure(&project, &upstream);
        // Commas weigh the same in a text, which is far quicker to parse.
        let entry = json!({"os": [",".repeat(systems)], "dist": {"tarball": "a.tgz", "shasum": "00"}}).to_string();
        let versions = Vec::from_iter((0..5).map(|patch| format!(r#""1.0.{patch}":{entry}"#)));
        upstream.add_file("/node/a", format!(r#"{{"versions":{{{}}}}}"#, versions.join(",")));
        lock_within_a_gibibyte(&project).exits(1).says(says);
    }
}

#[test]
fn a_module_with_a_long_path_may_have_fewer_requirements() {
    let name = format!("f.example/{0}/{0}/{0}", "a".repeat(165));
    let version = format!("v1.0.0-{}", "a".repeat(190));
    let upstream = Upstream::start();
    let requires = format!("require (\n{})", "a\n".repeat(170_000));
    let project = ModuleProxy::with(&upstream, &[Module::new(&name, &version, &requires)]);
    project.allowlist("default", &format!("[go]\n'{name}' = '{version}'"));
    lock_within_a_gibibyte(&project).exits(1).says("over a million requirements");
}

#[test]
fn a_solve_has_a_limit_on_different_dependencies() {
    let upstream = Upstream::start();
    let (project, channel) = (unlocked(&upstream, "[conda]\na = '*'"), Channel::at(&upstream, "main"));
    channel.configure(&project);
    channel.publish([]);
    let record = |minor| {
        let depends = Vec::from_iter((0..50_001).map(|n| format!("b {minor}.{n}")));
        (format!("a-1.{minor}-0.conda"), Build::new("a", &format!("1.{minor}")).with("depends", depends).record)
    };
    channel.edit("linux-64", |page| page["packages.conda"] = (0..4).map(record).collect());
    lock_within_a_gibibyte(&project).exits(1).says("limit of 200000 different dependencies");
}

#[test]
fn the_crates_of_one_resolution_have_a_limit_together() {
    let upstream = Upstream::with_catalogue();
    let features = format!(r#"{{"a":[{}""]}}"#, r#""","#.repeat(1_180_000));
    for name in ["aaa", "aab", "aac"] {
        let line = format!(r#"{{"name":"{name}","vers":"1.0.0","cksum":"{}","features":{features}}}"#, "0".repeat(64));
        upstream.answer(&format!("/index/3/a/{name}"), Reply::ok("text/plain", line));
    }
    let rules = ["aaa", "aab", "aac"].map(|name| format!("{name} = {{ features = [] }}\n")).concat();
    lock_within_a_gibibyte(&unlocked(&upstream, &format!("[cargo]\n{rules}"))).exits(1).says("limit of 192 MiB");
}

#[test]
fn a_small_page_cannot_make_long_links() {
    let upstream = Upstream::start();
    let links = String::from_iter((0..30).map(|n| format!("<a href=a-{n}-py3-none-any.whl></a>")));
    upstream.answer("/simple/a/", Reply::ok("text/html", format!("<base href='/{}/'>{links}", "b".repeat(60_000))));
    lock_within_a_gibibyte(&unlocked(&upstream, "[pypi]\na = '*'")).exits(1).says("limit of 4 times its size");
}

#[test]
fn a_lockfile_has_a_limit_on_what_is_skipped() {
    for text in [
        format!("@EXPLICIT\n{}", "/\n".repeat(100_001)),
        format!("# yarn lockfile v1\n{}", "a@./b:\n version 1\n".repeat(100_001)),
    ] {
        lock_from(&[("input", &text)]).exits(2).says("limit of 100000 entries that are skipped");
    }
}

#[test]
fn warnings_past_the_limit_are_counted() {
    let upstream = with_files(&[wheel("a", "1", &[])]);
    let project = unlocked(&upstream, "lockfiles = ['../input']\n[pypi]\na = '*'");
    project.write("input", format!("@EXPLICIT\n{}", "git+a://b\n".repeat(10_003)));
    let text = project.door(&["lock"]).success().text();
    assert!(text.contains("warning: 3 more, past the limit of 10000 warnings"), "{text:.400}");
}

#[test]
fn lockfiles_have_limits_on_what_multiplies() {
    let status = "Package: aa\nStatus: install ok installed\nArchitecture: amd64\nVersion: 1\n";
    for (text, says) in [
        (format!("channels:\n{}dependencies:\n- a\n", "- conda-forge\n".repeat(300)), "limit of 4 KiB"),
        (format!("@EXPLICIT\n{}", "# pip a\n".repeat(50_001)), "limit of 50000 packages for pip"),
        (format!("{status}{}", "\n".repeat(1_000_000)), "1000000 lines"),
        (format!("{status}Suggests: {}a\n", "a,".repeat(500_001)), "500000 relations"),
    ] {
        lock_from(&[("input", &text)]).exits(2).says(says);
    }
    let (sum, go_mod) = (format!("f.example/m v1.0.0 h1:{}=\n", "A".repeat(43)), "/".repeat((4 << 20) + 1));
    lock_from(&[("go.sum", &sum), ("go.mod", &go_mod)]).exits(2).says("go.mod: it is over the limit of 4 MiB");
}

#[test]
fn the_annotations_of_all_images_have_a_total() {
    let (upstream, notes) = (Upstream::start(), (0..200_000).map(|key| (key.to_string(), json!(""))));
    let referrer = crate::support::Image::new("linux/amd64").manifest().referrer("a/b", "a");
    let referrer = referrer.edit(|manifest| manifest["annotations"] = notes.collect::<serde_json::Map<_, _>>().into());
    ["1", "2", "3"].iter().for_each(|tag| upstream.add_image("library/a", tag, &referrer));
    let project = unlocked(&upstream, "[oci]\n'docker.io/library/a' = ['1', '2', '3']");
    lock_within_a_gibibyte(&project).says("annotations of the list's images are over the limit");
}

#[test]
fn a_lists_lockfiles_and_the_lists_that_it_extends_have_totals() {
    let names = Vec::from_iter((0..8).map(|n| format!("n{n}")));
    let project = unlocked(&Upstream::start(), &format!("lockfiles = {names:?}"));
    let requirements = String::from_iter((0..130_000).map(|n| format!("a{n}\n")));
    names.iter().for_each(|name| drop(project.write(&format!("allowlists/{name}"), &requirements)));
    lock_within_a_gibibyte(&project).exits(2).says("n2").says("limit of 250000 entries");

    names.iter().for_each(|name| project.allowlist(name, &format!("#{}", "a".repeat(7 << 20))));
    project.allowlist("default", &format!("extends = {names:?}"));
    lock_within_a_gibibyte(&project).exits(2).says("limit of 16 MiB");
}

#[test]
fn a_damaged_lock_is_not_parsed_whole() {
    let project = unlocked(&Upstream::start(), "");
    let tables = format!("x = [{}]\n", "{a=1},".repeat(1 << 20));
    for start in ["", "[[file]]\n"] {
        project.write("allowlists/default.lock", format!("version = 1\n{start}{tables}"));
        lock_within_a_gibibyte(&project).exits(2).says("512 MiB").says("Restore the lock");
    }
    let padded = "{a=1,b='abcdefghijklmnopqrstuv'},\n".repeat(1 << 20);
    project.write("allowlists/default.lock", format!("version = 1\n[[file]]\nx = [{padded}]\n"));
    lock_within_a_gibibyte(&project).exits(2).says("512 MiB");
    let pin = format!("[[file]]\nurl = 'https://a.example/a'\nsha256 = '{}'\nsize = 1\n", "0".repeat(64));
    project.write("allowlists/default.lock", format!("version = 1\n{}<<<<<<< HEAD\n{}{tables}", pin, pin.repeat(1000)));
    lock_within_a_gibibyte(&project).exits(2).says("default.lock:6").says("merge conflict");
}

#[test]
fn a_rules_extras_have_a_limit() {
    let extras = Vec::from_iter((0..1001).map(|n| format!("e{n}")));
    let project = unlocked(&Upstream::start(), &format!("[pypi]\na = {{ extras = {extras:?} }}"));
    lock_within_a_gibibyte(&project).exits(2).says("default.toml:2").says("1000 extras");
}

#[test]
fn a_lockfiles_indexes_edges_and_hashes_do_not_multiply() {
    let names = String::from_iter((0..50_000).map(|n| format!("a{n}\n")));
    let indexed = format!("--extra-index-url https://a.example/{}\n{names}", "a".repeat(30_000));
    lock_from(&[("needs.txt", &indexed)]).exits(2).says("needs.txt").says("limit of 64 MiB");

    let versions =
        |more: &str| String::from_iter((0..4000).map(|n| format!("[[package]]\nname = 'a'\nversion = '{n}'\n{more}")));
    let edges = format!(
        "version = 1\n{}[[package]]\nname = 'p'\nsource = {{ virtual = '.' }}\ndependencies = [{}]\n",
        versions("source = { registry = 'https://a.example/' }\n"),
        "{name='a'},".repeat(20_000)
    );
    let hashes = String::from_iter((0..5000).map(|n| format!("'{n:064}',")));
    let hashed = format!("{}[metadata]\ncontent-hash = ''\n[metadata.hashes]\na = [{hashes}]\n", versions(""));
    for file in [("uv.lock", &*edges), ("poetry.lock", &*hashed)] {
        lock_from(&[file]).exits(2).says("matches by name");
    }
}

#[test]
fn a_uv_locks_markers_do_not_multiply() {
    let package = |name: &str, needs: &str| {
        let source = "source = { registry = 'https://a.example/' }";
        format!("[[package]]\nname = '{name}'\nversion = '1'\n{source}\ndependencies = [{needs}]\n")
    };
    let edge = |to: &str, value: &str| format!("{{ name = '{to}', marker = \"platform_release != '{value}'\" }}");
    let chain = (0..5000).map(|n| package(&format!("n{n}"), &edge(&format!("n{}", n + 1), &n.to_string())));
    let many = String::from_iter((0..20_000).map(|n| format!("{{ name = 'n{n}' }},")));
    let fan = [package("top", &edge("hub", &"a".repeat(60_000))), package("hub", &many)];
    let fan = fan.into_iter().chain((0..20_000).map(|n| package(&format!("n{n}"), "")));
    for packages in [String::from_iter(chain), String::from_iter(fan)] {
        lock_from(&[("uv.lock", &format!("version = 1\n{packages}"))]).exits(2).says("markers").says("64 MiB");
    }
}

#[test]
fn a_long_path_is_not_copied_into_every_entry() {
    let names = String::from_iter((0..240_000).map(|n| format!("a{n}\n")));
    let include = format!("-r {}more.txt\n", "./".repeat(1900));
    lock_from(&[("needs.txt", &include), ("more.txt", &names)]).exits(1).says("./more.txt:1");
}

#[test]
fn the_direct_urls_that_get_rules_at_once_have_a_limit() {
    let upstream = Upstream::start();
    let project = unlocked(&upstream, "");
    project
        .write("needs.txt", String::from_iter((0..2001).map(|n| format!("a @ {}\n", upstream.url(&format!("/{n}"))))));
    project.door(&["allow", "--from", "needs.txt"]).exits(2).says("limit of 2000");
}

#[test]
fn a_markers_terms_do_not_double_the_work_each() {
    let pairs = |term: &str| {
        let pair =
            |n| format!("({} and {})", term.replace('N', &format!("a{n:02}")), term.replace('N', &format!("b{n:02}")));
        format!("a==1 ; {}\n", Vec::from_iter((0..30).map(pair)).join(" or "))
    };
    lock_from(&[("needs.txt", &pairs("extra == 'N'"))]).exits(1).says("needs.txt:1");
    lock_from(&[("needs.txt", &pairs("'N' in platform_release"))]).exits(2).says("needs.txt:1").says("branches");
    let variables = [
        ("os_name", "platform_python_implementation"),
        ("sys_platform", "platform_release"),
        ("platform_system", "platform_version"),
        ("platform_machine", "implementation_name"),
    ];
    let clauses = variables.iter().flat_map(|(a, b)| (0..40).map(move |n| format!("({a}=='a{n}' and {b}=='a{n}')")));
    lock_from(&[("needs.txt", &format!("a==1 ; {}", Vec::from_iter(clauses).join(" or ")))]).exits(2).says("branches");

    let (upstream, mut release) = (Upstream::start(), Release::new("m", "1"));
    for line in 0..5 {
        let pairs =
            Vec::from_iter((0..16).map(|n| format!("(extra == 'a{line}x{n:02}' and extra == 'b{line}x{n:02}')")));
        release = release.requires(&format!("a ; {}", pairs.join(" or ")));
    }
    upstream.add_distribution(&release.wheel());
    lock_within_a_gibibyte(&unlocked(&upstream, "[pypi]\nm = '*'")).exits(1).says("too involved");
}

#[test]
fn a_projects_marker_that_is_small_only_in_memory_is_refused() {
    let groups = (0..12).map(|n| format!("('a{n:02}' in platform_version or 'a{n:02}b' in platform_version)"));
    let requirement = format!("\"a ; {}\"", Vec::from_iter(groups).join(" and "));
    for table in ["dependencies", "[build-system]\nrequires", "[tool.uv]\nconstraint-dependencies"] {
        let project = unlocked(&Upstream::start(), "projects = ['../app']");
        project
            .write("app/pyproject.toml", format!("[project]\nname = 'app'\nversion = '1'\n{table} = [{requirement}]"));
        lock_within_a_gibibyte(&project).exits(2).says("the marker for a is over the limit of 2048 branches");
    }
}

#[test]
fn the_clauses_of_ranges_have_a_total() {
    let rules = |count| String::from_iter((0..count).map(|n| format!("a{n} = '{}1'\n", "1||".repeat(330))));
    let project = unlocked(&Upstream::start(), &format!("[npm]\n{}", rules(8000)));
    lock_within_a_gibibyte(&project).exits(2).says("default.toml").says("limit of 1000000 clauses");
    project.allowlist("default", &format!("extends = ['base']\n[npm]\n{}", rules(1600)));
    project.allowlist("base", &format!("[npm]\n{}", rules(1600)));
    lock_within_a_gibibyte(&project).exits(2).says("the lists that it extends are over the limit of 1000000 clauses");
    project.allowlist("default", &format!("[conda]\n{}", rules(8000).replace("1||", "a,")));
    lock_within_a_gibibyte(&project).exits(2).says("limit of 1000000 clauses");
    project.allowlist("default", &format!("[pypi]\na = [{}]", "'*',".repeat(2_000_000)));
    lock_within_a_gibibyte(&project).exits(2).says("limit of 1000000 clauses");
    project
        .allowlist("default", &format!("[pypi]\n{}", String::from_iter((0..600_000).map(|n| format!("a{n}='*'\n")))));
    project.capped(&["explain", "pypi:a"]).exits(2).says("limit of 1000000 clauses");
    let environment = format!("dependencies:\n{}", format!("- a {}1\n", "1|".repeat(490)).repeat(16_000));
    let long_versions = format!("a==1+{}a\n", "a.".repeat(1900)).repeat(6000);
    for text in [environment, format!("a{}>1\n", "!=1,".repeat(1000)).repeat(6000), long_versions] {
        lock_from(&[("input", &text)]).exits(2).says("limit of 1000000 clauses");
    }
}

#[test]
fn a_list_has_a_limit_on_platforms() {
    let list = format!("platforms = [{}]\n[pypi]\na = '*'", "'linux/amd64',".repeat(257));
    lock_within_a_gibibyte(&unlocked(&Upstream::start(), &list)).exits(2).says("limit of 256 platforms");
}

#[test]
fn regular_expressions_for_conda_builds_are_weighed_before_they_are_compiled() {
    let specs = |part: &str| Vec::from_iter((0..1000).map(|n| format!("b 1 ^{part}{n}$")));
    for (specs, in_file, in_index) in [
        (specs(r"\w{200}"), "no match spec that door reads", "a record that cannot be read"),
        (specs(r"(a)(\g<1>\g<1>)"), "no match spec that door reads", "a record that cannot be read"),
        (specs(&r"\w".repeat(100)), "limit of 64 MiB", "640 MiB of records"),
    ] {
        lock_from(&[("input", &format!("dependencies:\n- {}\n", specs.join("\n- ")))]).exits(2).says(in_file);
        let upstream = Upstream::start();
        let (project, channel) = (unlocked(&upstream, "[conda]\na = '*'"), Channel::at(&upstream, "main"));
        channel.configure(&project);
        channel.publish([&Build::new("a", "1").with("depends", specs), &Build::new("b", "1")]);
        lock_within_a_gibibyte(&project).exits(1).says(in_index);
        channel.publish([&Build::new("a", "1").with("depends", ["b 1 ^.*0$"].to_vec()), &Build::new("b", "1")]);
        lock_within_a_gibibyte(&project).success().says("conda:b=1");
    }
}

#[test]
fn what_a_project_declares_has_limits() {
    let many = |count, line: &dyn Fn(usize) -> String| String::from_iter((0..count).map(line));
    let (poetry, standard) = ("[tool.poetry]\nname = 'p'\n[tool.poetry.dependencies]\n", "[project]\nname = 'p'\n");
    let needs = |count| format!("{standard}dependencies = [{}]\n", "'a',".repeat(count));
    let url = format!("url = 'https://a.example/{}/'", "x".repeat(500_000));
    let extras = many(8000, &|n| format!("e{n:05} = ['a']\n"));
    let sources = "{ url = 'https://a.example/a-1-py3-none-any.whl' },".repeat(3000);
    let hatch = "[build-system]\nrequires = []\nbuild-backend = 'hatchling.build'\n[tool.hatch.build.hooks]\n";
    let hook = |n| format!("h{n}.require-runtime-dependencies = true\n");
    let dynamic = "dynamic = ['optional-dependencies']\n[tool.setuptools.dynamic.optional-dependencies]\n";
    let workspace = |members: &str| format!("[tool.uv]\nsources.a.workspace = true\nworkspace.members = ['{members}']");
    let project = unlocked(&Upstream::start(), "projects = ['../app']");
    project.write("app/a.txt", many(19_000, &|n| format!("a{n}\n")));
    (0..1200).for_each(|n| drop(project.write(&format!("app/d{n}/a"), "")));
    for member in 0..20 {
        project.write(&format!("app/m{member}/pyproject.toml"), format!("x = [{}]", "{a=1},".repeat(100_000)));
    }
    for (text, says) in [
        (format!("{poetry}a = {{ version = '*', optional = true }}\n[tool.poetry.extras]\n{extras}"), "2048 branches"),
        (format!("{poetry}{}[[tool.poetry.source]]\n{url}", many(3000, &|n| format!("a{n} = '*'\n"))), "128 MiB"),
        (format!("{}[tool.uv.sources]\na = {{ {url} }}", needs(3000)), "128 MiB"),
        (format!("{}[tool.uv.sources]\na = [{sources}]", needs(3000)), "128 MiB"),
        (needs(3_000_000), "limit of 1 MiB"),
        (format!("[project]\nname = '{}'", "a".repeat(900_000)), "limit of 255 bytes"),
        (format!("{}{}", needs(1), workspace(&format!("*/{}", "x".repeat(900_000)))), "no member a"),
        (format!("{}{hatch}{}", needs(3000), many(3000, &hook)), "128 MiB"),
        (format!("{standard}{dynamic}{}", many(450, &|n| format!("e{n} = {{ file = 'a.txt' }}\n"))), "128 MiB"),
        (format!("{}{}", needs(1), workspace("m*")), "256 MiB once parsed"),
        (format!("{}{}", needs(1), workspace(&format!("{}src", "m1*/../".repeat(14)))), "no member a"),
    ] {
        project.write("app/pyproject.toml", text);
        lock_within_a_gibibyte(&project).exits(2).says(says);
    }
}

#[test]
fn local_wheels_and_builds_that_match_the_runtime_count_towards_that_total() {
    let long = |release: Release, n| release.requires(&format!("a{n}==1+{}a", "a.".repeat(1900)));
    let project = unlocked(&Upstream::start(), "lockfiles = ['../needs.txt']");
    let wheels = Vec::from_iter((0..60).map(|n| (0..500).fold(Release::new(&format!("w{n}"), "1"), long).wheel()));
    wheels.iter().for_each(|wheel| drop(project.write(&wheel.filename, &wheel.bytes)));
    project.write("needs.txt", String::from_iter(wheels.iter().map(|wheel| format!("./{}\n", wheel.filename))));
    lock_within_a_gibibyte(&project).exits(2).says("128 MiB");

    let (source, hash) = ("source = { registry = 'https://a.example/simple' }", "0".repeat(64));
    let pin = |n| {
        format!(
            "[[package]]\nname = 'a'\nversion = '{n}'\n{source}\nwheels = [{{ hash = 'sha256:{hash}', url = 'https://a.example/a-{n}-py3-none-any.whl' }}]\n"
        )
    };
    let needs = String::from_iter((0..900).map(|n| format!("{{ name = 'a', version = '{n}', {source} }},")));
    let root =
        format!("[[package]]\nname = 'p'\nversion = '1'\nsource = {{ virtual = '.' }}\ndependencies = [{needs}]\n");
    let lock = format!("version = 1\nrequires-python = '>=3.10'\n{root}{}", String::from_iter((0..900).map(pin)));
    let builds = "{ requirement = 'a', match-runtime = true },".repeat(5000);
    let settings = format!("[project]\nname = 'p'\n[tool.uv.extra-build-dependencies]\na = [{builds}]");
    // Settings that cannot be followed are only warned of, so it goes on to ask for the first pin.
    lock_from(&[("uv.lock", &lock), ("pyproject.toml", &settings)]).exits(1).says("pypi:a==0");
}

#[test]
fn shared_approvals_are_held_once_for_all_lists() {
    let approval =
        |n| format!("[[approve]]\npackage = 'pypi:a{n}==1'\nsha256 = '{n:064}'\nby = 'ops'\nreason = 'read'\n");
    let bases = Vec::from_iter((0..1000).map(|n| format!("b{n}")));
    let project = unlocked(&Upstream::start(), &format!("extends = {bases:?}"));
    bases.iter().for_each(|base| project.allowlist(base, ""));
    project
        .allowlist("_shared", &format!("shared_approvals = 'give'\n{}", String::from_iter((0..10_000).map(approval))));
    project.capped(&["explain", "pypi:a"]).says("pypi:a");
}

#[test]
fn a_build_counts_for_each_marker_that_names_its_project() {
    let lines = String::from_iter((0..450).map(|n| format!("./m ; platform_release == '{n}'\n")));
    let project = unlocked(&Upstream::start(), "lockfiles = ['../needs.txt']");
    project.write("needs.txt", lines);
    let requires = String::from_iter((0..15_000).map(|n| format!("'a{n}',")));
    project.write("m/pyproject.toml", format!("[project]\nname = 'm'\n[build-system]\nrequires = [{requires}]"));
    lock_within_a_gibibyte(&project).exits(2).says("128 MiB");
}

#[test]
fn a_command_that_is_refused_memory_says_so_and_changes_nothing() {
    let project = unlocked(&Upstream::start(), "");
    project.door(&["lock"]).success();
    let lock = project.read("allowlists/default.lock");
    project.allowlist(
        "default",
        &format!("[pypi]\n{}", String::from_iter((0..300_000).map(|n| format!("a{n} = '>=1'\n")))),
    );
    for (format, start) in [("text", "error: this command's"), ("json", "\"level\":\"ERROR\"")] {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", "ulimit -d 65536 && exec \"$0\" lock", env!("CARGO_BIN_EXE_door")]);
        command.current_dir(project.root()).env_clear().env("DOOR_LOG_FORMAT", format);
        Output::of(command).exits(1).says(start).says("limit of 64 MiB of memory");
    }
    assert_eq!(project.read("allowlists/default.lock"), lock);
}

#[test]
fn several_lists_are_solved_within_one_cap() {
    let upstream = Upstream::with_catalogue();
    let project = unlocked(&upstream, "");
    (0..6).for_each(|n| project.allowlist(&format!("list{n}"), "[pypi]\nhello = '*'"));
    project.capped(&["lock", "--all"]).success();
}

#[test]
fn a_projects_own_version_has_a_limit() {
    let project = format!("[project]\nname = 'p'\nversion = '1{}'", ".1".repeat(200));
    lock_from(&[("needs.txt", "./p"), ("p/pyproject.toml", &project)]).exits(2).says("limit of 255 bytes");
}

#[test]
fn extras_that_ask_for_extras_have_limits() {
    let project = unlocked(&Upstream::start(), "projects = ['../app[g0]']");
    let lock = |extras: String| {
        let head = "build-system = { requires = [], build-backend = 'x' }\n[project]\nname = 'x'\nversion = '1'\n[project.optional-dependencies]\n";
        project.write("app/pyproject.toml", head.to_owned() + &extras);
        lock_within_a_gibibyte(&project)
    };
    let chain = |length| String::from_iter((0..length).map(|n| format!("g{n} = ['x[g{}]']\n", n + 1)));
    lock(chain(50) + "g50 = []").success();
    lock(chain(150) + "g150 = []").exits(2).says("limit of 100 in a row");
    let all = String::from_iter((1..1500).map(|n| format!("'x[g{n}]',")));
    lock(format!("g0 = [{all}]\n{}", String::from_iter((1..1500).map(|n| format!("g{n} = []\n")))))
        .exits(2)
        .says("2 million");
}

#[test]
fn a_long_key_or_value_is_cut_short() {
    let project = unlocked(&Upstream::start(), &format!("{} = 1", "k".repeat(100_000)));
    lock_within_a_gibibyte(&project).exits(2).says("unknown key").never_says(&"k".repeat(1000));
    project.allowlist("default", &format!("platforms = ['{}']", "k".repeat(100_000)));
    lock_within_a_gibibyte(&project).exits(2).never_says(&"k".repeat(10_000));
}

#[test]
fn a_cache_that_has_grown_is_passed_over() {
    let upstream = Upstream::with_catalogue();
    let project = Project::locked(&upstream, "[cargo]\nadder = '=1.0.0'");
    for file in project.files(".door/cache") {
        std::fs::File::options().write(true).open(file).unwrap().set_len(1200 << 20).unwrap();
    }
    lock_within_a_gibibyte(&project).success();
}
