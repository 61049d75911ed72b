//! Dockerfiles and Compose files.

use super::*;
use crate::support::Output;

const PLATFORMS: [&str; 3] = ["linux/amd64", "linux/arm64", "linux/arm/v7"];

/// Files by name, the images to be pinned, and words of each warning. The first file is given to `--from`, and so is
/// each with a `+` before its name.
type Case<'a> = (&'a [(&'a str, &'a str)], &'a str, &'a [&'a str]);

/// It also has strangers' images under the names that a misreading would ask for.
fn registry() -> Upstream {
    let (upstream, index) = (Upstream::start(), Manifest::index(PLATFORMS.map(image)));
    for name in ["base", "tool", "db", "front", "cache", "app", "assets", "shop-web", "build"] {
        for tag in ["1", "2", "3", "010", "latest", "amd64", "arm64"] {
            upstream.add_image(&format!("library/{name}"), tag, &index);
        }
    }
    upstream
}

fn allow(project: &Project, files: &[(&str, &str)]) -> Output {
    let mut arguments = vec!["allow".to_owned()];
    for (index, (name, text)) in files.iter().enumerate() {
        let path = format!("shop/{}", name.trim_start_matches('+'));
        project.write(&path, text);
        if index == 0 || name.starts_with('+') {
            arguments.extend(["--from".into(), path]);
        }
    }
    project.door(&arguments.iter().map(String::as_str).collect::<Vec<_>>())
}

fn images(project: &Project) -> String {
    let named = |pin: &Value| format!("{}:{}", pin["name"].as_str().unwrap(), pin["tag"].as_str().unwrap());
    entries(project, "default", "oci").iter().map(named).collect::<Vec<_>>().join(" ").replace("docker.io/library/", "")
}

fn check(cases: &[Case]) {
    let upstream = registry();
    let differs = |(files, expected, warnings): &Case| {
        let project = Project::new(&upstream);
        let text = allow(&project, files).text();
        let pinned = if project.path(LOCK).exists() { images(&project) } else { "no lock".into() };
        let warned = text.lines().filter(|line| line.to_lowercase().contains("warning")).count();
        let is_right =
            pinned == *expected && warned == warnings.len() && warnings.iter().all(|words| text.contains(words));
        (!is_right).then(|| format!("{files:?}\npinned [{pinned}], not [{expected}], and said:\n{text}"))
    };
    let wrong: Vec<_> = cases.iter().filter_map(differs).collect();
    assert!(wrong.is_empty(), "{} of {} differ:\n{}", wrong.len(), cases.len(), wrong.join("\n"));
}

fn check_dockerfiles(cases: &[(&str, &str, &[&str])]) {
    let files: Vec<_> = cases.iter().map(|(text, ..)| [("Dockerfile", *text)]).collect();
    check(&files.iter().zip(cases).map(|(files, case)| (&files[..], case.1, case.2)).collect::<Vec<_>>());
}

#[test]
fn a_here_document_holds_no_instructions() {
    check_dockerfiles(&[
        ("FROM base:1\nRUN python3 << END\nfrom cache import Client\nEND\nFROM tool:1", "base:1 tool:1", &[]),
        (
            "FROM base:1\nRUN <<A cat >a && <<-'B' cat\nFROM cache\nA\n\tFROM app\n\tB\nFROM tool:1",
            "base:1 tool:1",
            &[],
        ),
        ("FROM base:1\nCOPY <<\"THE END\" /a\nFROM cache\nTHE END\nFROM tool:1", "base:1 tool:1", &[]),
        ("FROM base:1\nRUN <<END\ncat <<END\n  END\nFROM cache\nEND", "base:1", &[]),
        ("FROM base:1\nRUN cat <<#\nFROM cache\n#\nFROM tool:1", "base:1 tool:1", &[]),
        ("FROM base:1\nONBUILD RUN cat 3<<END\nFROM cache\nEND", "base:1", &[]),
        ("FROM base:1\nRUN echo $((1 << 2)) '<<A' <<<A\nLABEL a=b <<A\nFROM tool:1\nRUN <<A\nA", "base:1 tool:1", &[]),
    ]);
}

#[test]
fn directives_arguments_and_stages_are_read_as_a_builder_reads_them() {
    check_dockerfiles(&[
        ("#!/bin/build\n# check=skip=all\n#  SYNTAX = front:1 \nFROM base:1", "base:1 front:1", &[]),
        ("# licence=MIT\n# syntax=front:1\nFROM base:1", "base:1", &[]),
        ("FROM base:1\nRUN echo \\\\\nFROM tool:1", "base:1 tool:1", &[]),
        ("ARG NOTE=\"a V=3\" V='2'\nARG W=\"x V=1\"\nFROM base:$V", "base:2", &[]),
        (
            "ARG V=v2.7.1 N=my/big/tool\nARG W=${V#v}\nFROM base:${W%%.*}\nFROM ${N##*/}:${V/v2.7./}",
            "base:2 tool:1",
            &[],
        ),
        ("ARG V=1\nFROM base:1\nARG V=2\nCOPY --from=tool:$V a b", "base:1 tool:2", &[]),
        ("FROM base:1 AS a\nRUN --mount=type=bind,\"From=tool:1\" --mount=from=A true", "base:1 tool:1", &[]),
        ("FROM base:1\nONBUILD COPY --from=tool:1 a b", "base:1 tool:1", &[]),
        ("FROM base:1 AS base\nFROM base AS build\nFROM build\nCOPY --from=1 a b", "base:1", &[]),
        ("FROM base:1 AS for-amd64\nFROM for-$TARGETARCH\nFROM tool:${BUILDARCH}", "base:1 tool:amd64", &[]),
        (
            "ARG V=$UNSET\nFROM base:${V:-1}\nFROM tool:1",
            "tool:1",
            &["Dockerfile:2: base:${V:-1} depends on a variable"],
        ),
    ]);
}

#[test]
fn what_else_a_build_downloads_is_named() {
    check_dockerfiles(&[
        (
            "ARG V=2\nFROM base:1 AS a\nARG V\nENV AT https://files.example\nFROM a\nADD --chmod=7 $AT/v$V.tgz?key=1 local /x/",
            "base:1",
            &["Dockerfile:6: https://files.example/v2.tgz is a direct URL"],
        ),
        ("FROM base:1\nADD [\"https://git.example/a.git#v1\", \"/a\"]", "base:1", &["comes from a repository"]),
        (
            "FROM base:1\nRUN apt-get -y install curl && python3 -m pip install a\nRUN <<A\n# wget\ncurl -O b\nA",
            "base:1",
            &["Dockerfile:2: `apt-get install` runs", "Dockerfile:2: `pip install` runs", "Dockerfile:3: `curl` runs"],
        ),
        ("FROM base:1\nRUN --network=none pip install ./a.whl\nRUN pip --version", "base:1", &[]),
        ("FROM base:1\nINCLUDE other", "base:1", &["Dockerfile:2: this line is no instruction"]),
    ]);
}

#[test]
fn an_image_that_a_service_builds_is_never_pulled() {
    let base = ("Dockerfile", "FROM base:1");
    check(&[
        (&[("c.yml", "services: {worker: {image: 'app:latest'}, web: {build: ., image: app}}"), base], "base:1", &[]),
        (
            &[("c.yml", "services: {a: {build: {tags: ['app:2']}}, b: {image: 'app:2'}, c: {image: 'app:1'}}"), base],
            "app:1 base:1",
            &[],
        ),
        (&[("c.yml", "services: {web: {build: .}, worker: {image: shop-web}}"), base], "base:1", &[]),
        (
            &[("c.yml", "services: {a: {build: ., image: app}, b: {build: b}}"), base, ("b/Dockerfile", "FROM app")],
            "base:1",
            &[],
        ),
        (&[("c.yml", "services: {a: {build: ., image: 'base:1'}}"), base], "base:1", &[]),
        (&[("c.yml", "services: {a: {build: .}, b: {extends: a, image: app}}"), base], "base:1", &[]),
        (&[("c.yml", "services: {a: {image: app, pull_policy: never}, b: {image: 'db:1'}}")], "db:1", &[]),
        (
            &[("b/Dockerfile", "FROM app"), ("+c.yml", "services: {a: {build: ., image: app}}"), base],
            "base:1",
            &["Dockerfile:1: docker.io/library/app:latest is built by a Compose service"],
        ),
    ]);
}

#[test]
fn only_the_contexts_that_are_images_are_pinned() {
    let uses =
        ("Dockerfile", "FROM build\nFROM db:1 AS cache\nFROM docker.io/library/app:latest\nCOPY --from=assets a b");
    let mapping = "services:\n  a:\n    build:\n      additional_contexts:\n        assets: ../assets\n        \
                   build: service:b\n        cache: oci-layout://c\n        app: docker-image://tool:${V:-2}";
    let list = "services: {a: {build: {additional_contexts: [assets=https://git.example/a.git, 'build=docker-image://base:1']}}}";
    check(&[
        (&[("c.yml", mapping), uses], "tool:2", &[]),
        (&[("c.yml", list), uses], "app:latest base:1 db:1", &["a.git comes from a repository"]),
    ]);
}

#[test]
fn overlays_are_merged() {
    let built = ("Dockerfile", "ARG V=1\nFROM base:$V");
    let base = ("compose.yaml", "services: {web: {build: {context: ., args: [V=2]}, image: app}}");
    check(&[
        (&[base, ("compose.override.yaml", "services: {db: {image: 'db:1'}}"), built], "base:2 db:1", &[]),
        (&[("compose.override.yaml", "services: {web: {image: cache}}"), base, built], "base:2", &[]),
        (&[base, ("+ci.yml", "services: {web: {build: {args: {V: 3}}}}"), built], "base:2 base:3", &[]),
        (&[base, ("+ci.yml", "services: {web: {build: {args: !reset {}}}}"), built], "base:1 base:2", &[]),
        (&[base, ("+ci.yml", "services: {web: {build: !override {context: .}}}"), built], "base:1 base:2", &[]),
        (&[base, ("+ci.yml", "services: {web: {build: !reset null, image: 'db:1'}}"), built], "base:2 db:1", &[]),
        (&[base, ("+ci.yml", "services: {web: {image: cache}}"), built], "base:2", &["cache:latest is built by"]),
        (
            &[
                base,
                ("+ci/ci.yml", "services: {web: {build: {args: {V: 3}}}, db: {image: 'db:${V:-1}'}}"),
                built,
                (".env", "V=2"),
            ],
            "base:2 base:3 db:2",
            &[],
        ),
        (&[base, ("+ci/ci.yml", "services: {web: {image: cache}}"), built], "base:2", &["cache:latest is built by"]),
        (&[("a.yml", "services: {db: {ports: []}}"), ("+b.yml", "services: {db: {image: 'db:1'}}")], "db:1", &[]),
        (
            &[("a.yml", "services: {db: {ports: []}, b: {image: 'db:1'}}")],
            "db:1",
            &["(service db): this service has no"],
        ),
        (&[("a.yml", "services: {db: {image: 'db:1'}}\n---\nservices: {db: {image: 'db:2'}}")], "db:2", &[]),
        (
            &[
                ("a.yml", "services: {}"),
                (".env", "COMPOSE_FILE=a.yml:b.yml"),
                ("b.yml", "services: {db: {image: 'db:1'}}"),
            ],
            "db:1",
            &[],
        ),
    ]);
}

#[test]
fn includes_and_extends_keep_their_own_folders_and_variables() {
    let built = ("sub/Dockerfile", "ARG V=1\nFROM base:$V");
    let service = ("sub/a.yml", "services: {a: {build: .}, db: {image: 'db:${V}'}}");
    check(&[
        (
            &[
                ("c.yml", "services: {b: {extends: {file: sub/a.yml, service: a}, build: {args: {V: 2}}}}"),
                service,
                built,
            ],
            "base:2",
            &[],
        ),
        (&[("c.yml", "include: [sub/a.yml]"), service, built, ("sub/.env", "V=2")], "base:1 db:2", &[]),
        (
            &[("c.yml", "include: [sub/a.yml]"), service, built, ("sub/.env", "V=2"), (".env", "V=3")],
            "base:1 db:3",
            &[],
        ),
        (
            &[
                ("c.yml", "include: [{path: [x/a.yml, o.yml], project_directory: sub, env_file: v.env}]"),
                ("x/a.yml", service.1),
                ("o.yml", "services: {a: {image: app}}"),
                ("v.env", "V=2"),
                built,
            ],
            "base:1 db:2",
            &[],
        ),
    ]);
}

#[test]
fn every_setting_that_names_an_image_is_read() {
    let stages = ("Dockerfile", "ARG V=1\nFROM base:$V AS first\nFROM tool:1");
    let inline = "services:\n  a:\n    build:\n      dockerfile_inline: |\n        ARG V=1\n        FROM base:$$V\n        FROM tool:${V}";
    let dotenv = "# V=1\nexport A = 'd'\nNOTE=\"one\nV=1\"\nB: ${A}b # why\nV=2\n";
    check(&[
        (&[("c.yml", "services: {a: {image: '${B}:$V', profiles: [debug]}}"), (".env", dotenv)], "db:2", &[]),
        (&[("c.yml", inline), (".env", "V=2")], "base:1 tool:2", &[]),
        (&[("c.yml", "services: {a: {build: {target: first, args: {V: 010}}}}"), stages], "base:010", &[]),
        (
            &[("c.yml", "services: {a: {build: {args: [V, 'BUILDKIT_SYNTAX=front:1']}}}"), stages, (".env", "V=2")],
            "base:2 front:1 tool:1",
            &[],
        ),
        (
            &[("c.yml", "services: {a: {build: {args: {V: $UNSET}}}}"), stages],
            "tool:1",
            &["base:$V depends on a variable"],
        ),
        (
            &[(
                "c.yml",
                "services: {a: {image: 'db:1', volumes: ['a:/a', {type: image, source: 'tool:1', target: /t}]}}",
            )],
            "db:1 tool:1",
            &[],
        ),
        (
            &[
                ("c.yml", "services: {a: {build: {cache_from: [cache], sbom: true}}}\nmodels: {m: {model: ai/m}}"),
                stages,
            ],
            "base:1 tool:1",
            &["cache is a build cache", "`sbom`", "the model ai/m"],
        ),
    ]);
}

#[test]
fn secrets_and_files_elsewhere_never_reach_an_image_name() {
    let service = ("a.yml", "services: {a: {image: 'db:${V}'}, b: {image: 'base:1'}}");
    check(&[
        (&[service, (".env", "GH_PAT=2\nV=${GH_PAT}")], "base:1", &["db:${V} depends on a variable"]),
        (&[service, (".env", "V=ghp_0123456789abcdefABCDEF")], "base:1", &["db:${V} depends on a variable"]),
        (&[service, (".env", "AUTH_TAG=2\nV=${AUTH_TAG}")], "base:1 db:2", &[]),
        (&[service, (".env", "DB_PASSWORD=2\nV=${DB_PASSWORD}")], "base:1", &["db:${V} depends on a variable"]),
        (
            &[("c.yml", "include: [{path: a.yml, env_file: ../own.env}]"), service, ("../own.env", "V=2")],
            "base:1",
            &["lies outside the Compose file's folder", "db:${V} depends on a variable"],
        ),
    ]);
}

#[test]
fn an_image_is_pinned_for_the_platform_that_its_file_asks_for() {
    let upstream = registry();
    let served = |project: &Project| {
        let door = project.serve();
        PLATFORMS.map(|platform| door.get(&format!("/v2/base/manifests/{}", image(platform).digest())).status == 200)
    };
    let plain = ("Dockerfile", "FROM base:1");
    for (files, expected) in [
        (&[("Dockerfile", "FROM --platform=linux/aarch64 base:1")][..], [true, true, false]),
        (&[("c.yml", "services: {a: {image: 'base:1', platform: linux/arm}}")], [true, false, true]),
        (&[("c.yml", "services: {a: {build: {platforms: [linux/arm64/v8, linux/arm/v7]}}}"), plain], [true; 3]),
        (
            &[
                ("c.yml", "services: {a: {build: ., platform: arm64}}"),
                ("Dockerfile", "FROM --platform=$BUILDPLATFORM base:1"),
            ],
            [true, false, false],
        ),
    ] {
        let project = Project::new(&upstream);
        project.door(&["allow", "oci:base:1"]).success();
        allow(&project, files).success().never_says("arning");
        assert_eq!(served(&project), expected, "{files:?}");
    }
    let project = Project::new(&upstream);
    allow(&project, &[("Dockerfile", "FROM --platform=linux/s390x base:1")])
        .success()
        .says("has no image for linux/s390x");
    let project = unlocked(&upstream, "platforms = ['linux/amd64', 'linux/arm64']");
    allow(&project, &[("Dockerfile", "FROM tool:$TARGETARCH")]).success();
    assert_eq!(images(&project), "tool:amd64 tool:arm64");
}

#[test]
fn what_docker_would_refuse_is_refused_with_its_cause() {
    let upstream = registry();
    let big = format!("FROM base\n#{}", "x".repeat(3 << 20));
    let builds: String = (0..12).map(|n| format!("s{n}: *x, ")).collect();
    let chain: String = (0..5000).map(|n| format!("  s{n}: {{extends: s{}}}\n", n + 1)).collect();
    for (text, expected) in [
        ("FROM base:1\nRUN python3 <<END\nfrom cache import Client", "input:3: write FROM IMAGE"),
        ("FROM --platform=a/b/c/d base:1", "input:1: this is not a platform"),
        ("ARG A", "has no FROM"),
        ("services: {a: {build: ., image: App}, b: {image: app}}", "(service a): this is not an image's name"),
        (&format!("x: &x {{build: {{dockerfile: big}}}}\nservices: {{{builds}}}"), "32 MiB of Dockerfiles"),
        ("services: {a: {extends: gone}}", "there is no such service"),
        ("services: {a: {extends: b}, b: {extends: a}}", "goes in a circle"),
        (&format!("services:\n{chain}  s5000: {{image: db}}"), "over 64 deep"),
        ("services: {a: {build: {target: gone, dockerfile_inline: FROM base}}}", "it has no stage \"gone\""),
    ] {
        allow(&Project::new(&upstream), &[("input", text), ("big", &big)]).exits(2).says(expected);
    }
}
