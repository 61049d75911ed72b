"""The door reads a Compose project as Compose itself does."""

import tomllib

from support import TOOLS, run

COMPOSE = TOOLS / "docker-13/usr/libexec/docker/cli-plugins/docker-compose"
FILES = {
    ".env": "COMPOSE_FILE=a.yaml:b.yaml\nexport MAJOR='1'\nTAG=\"${MAJOR}.0\" # in full\nEMPTY=\n",
    "a.yaml": """
include: [{path: [sub/c.yaml, sub/d.yaml], env_file: sub/versions}]
x-quiet: &quiet {image: "one:${EMPTY:-$TAG}", profiles: [debug]}
services:
  merged: {<<: *quiet}
  extended: {extends: {file: sub/base.yaml, service: base}}
  built: {build: ., image: app}
  worker: {image: app}
  unbuilt: {build: ., image: "three:${TAG}"}
""",
    "b.yaml": "services: {unbuilt: {build: !reset null}, added: {image: 'four:${UNSET-2.0}${EMPTY:+x}'}}",
    "sub/base.yaml": "services: {base: {image: 'two:${TAG:?}'}, unused: {image: unused}}",
    "sub/c.yaml": "services: {included: {image: 'five:${TAG}-${OWN}'}, changed: {image: 'five:$OWN'}}",
    "sub/d.yaml": "services: {changed: {image: 'six:$OWN'}}",
    "sub/versions": "TAG=9\nOWN: own\n",
    "Dockerfile": "FROM scratch\n",
}


def test_the_pins_are_the_images_that_compose_would_pull(project, registry):
    for name, text in FILES.items():
        project.write(f"app/{name}", text)
    resolved = run(COMPOSE, "--profile=*", "config", "--format=json", cwd=project.root / "app").json()
    services = resolved["services"].values()
    built = {service["image"] for service in services if "build" in service}
    pulled = {service["image"] for service in services} - built
    assert len(pulled) == 6
    for image in pulled:
        registry.push(f"library/{image}")

    project.configure(f'upstream.oci."docker.io".url = "{registry.url}"')
    assert "warning" not in project.door("allow", "--from", "app/b.yaml").stderr
    pins = tomllib.loads((project.root / "allowlists/default.lock").read_text())["oci"]
    assert {f"{pin['name'].removeprefix('docker.io/library/')}:{pin['tag']}" for pin in pins} == pulled
