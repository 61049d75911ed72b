//! Stands between the builder and the runtime that starts each `RUN`.
//!
//! The clients' variables and mounts are added to the step's container here, where the builder does not see them, so
//! none reaches the image's settings or history. The mount points are removed before the builder takes the layer.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::fs::{AtFlags, Mode, OFlags, ResolveFlags, openat2, statat, unlinkat};
use rustix::io::Errno;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::clients::Settings;
use super::{FAILED, Mount, Site, families, program};
use crate::digest::Digest;
use crate::error::{AtPath, Error, Result};
use crate::text::shell_word;

const RUNTIMES: [&str; 2] = ["runc", "crun"];
const PLAN: &str = "step.json";
/// It has a file for each step whose mount points are still there.
const NOTES: &str = "mount-points";

#[derive(Serialize, Deserialize)]
struct Plan {
    runtime: PathBuf,
    settings: Settings,
}

/// What the runtime makes in a step's files to mount ours on.
#[derive(Serialize, Deserialize)]
struct MountPoints {
    root: PathBuf,
    paths: Vec<PathBuf>,
}

/// Gives the program that the builder is to take for its runtime.
pub(super) fn install(site: &Site) -> Result<PathBuf> {
    let (name, runtime) = (RUNTIMES.iter().find_map(|name| Some((name, program::on_path(name)?))))
        .ok_or_else(|| Error::failed("a build needs runc or crun, and neither is on the PATH. Install one"))?;
    write_json(&site.folder.join(PLAN), &Plan { runtime, settings: Settings::for_a_build(site)? })?;
    site.make_folder(NOTES)?;
    let word = |path: &Path| shell_word(&path.to_string_lossy()).into_owned();
    let script =
        format!("#!/bin/sh\nexec {} build-step {} -- \"$@\"\n", word(&program::path_of_door()?), word(site.folder));
    let path = site.write(Path::new("runtime").join(name), script)?;
    fs::set_permissions(&path, std::os::unix::fs::PermissionsExt::from_mode(0o755)).at("write", &path)?;
    Ok(path)
}

/// A builder goes on when its runtime fails to clean up, so its image is taken only after this.
pub(super) fn require_all_removed(site: &Site) -> Result<()> {
    let notes = site.folder.join(NOTES);
    match fs::read_dir(&notes).at("read", &notes)?.next() {
        None => Ok(()),
        Some(_) => Err(Error::failed(
            "a mount point of the door's is still in a layer, so the image was dropped. Have no step move its folder",
        )),
    }
}

/// `arguments` are those of an OCI runtime, whose last is the container's name.
pub fn run(folder: &Path, arguments: &[OsString]) -> Result<u8> {
    let Plan { runtime, settings } = read_json(&folder.join(PLAN))?;
    let container = Digest::of(arguments.last().map_or(&[][..], |name| name.as_encoded_bytes()));
    let note = folder.join(NOTES).join(container.to_string());
    let mut command = Command::new(&runtime);
    command.args(arguments);
    if let Some(bundle) = arguments.iter().skip_while(|word| *word != "--bundle").nth(1) {
        write_json(&note, &add_to_bundle(Path::new(bundle), &settings)?)?;
    }
    if !arguments.iter().any(|word| word == "delete") || !note.exists() {
        return Err(Error::io("run", &runtime, &command.exec()));
    }
    let status = command.status().at("run", &runtime)?;
    read_json::<MountPoints>(&note)?.remove()?;
    fs::remove_file(&note).at("remove", &note)?;
    Ok(if status.success() { 0 } else { FAILED })
}

fn add_to_bundle(bundle: &Path, settings: &Settings) -> Result<MountPoints> {
    let path = bundle.join("config.json");
    let mut config: Value = read_json(&path)?;
    let root =
        config["root"]["path"].as_str().ok_or_else(|| Error::failed(format!("{} has no root", path.display())))?;
    let mut made = MountPoints { root: bundle.join(root), paths: Vec::new() };

    let is_ours = |name: &str| settings.variables.contains_key(name) || settings.unset.contains(name);
    let mut variables = config["process"]["env"].as_array().cloned().unwrap_or_default();
    variables.retain(|variable| !variable.as_str().and_then(|pair| pair.split('=').next()).is_some_and(is_ours));
    variables.extend(settings.variables.iter().map(|(name, value)| json!(format!("{name}={value}"))));
    config["process"]["env"] = variables.into();

    let mut mounts = config["mounts"].as_array().cloned().unwrap_or_default();
    for Mount { source, target, writable } in &settings.mounts {
        // An image without the folder does not have the client that reads the file.
        let Ok((folder, name)) = folder_of(&made.root, target) else { continue };
        if statat(folder, name, AtFlags::SYMLINK_NOFOLLOW).is_err() {
            made.paths.push(target.clone());
        }
        let options = ["bind", if *writable { "rw" } else { "ro" }];
        mounts.push(json!({"type": "bind", "source": source, "destination": target, "options": options}));
    }
    config["mounts"] = mounts.into();
    families::narrow(&mut config["linux"]["seccomp"])?;
    write_json(&path, &config).map(|()| made)
}

impl MountPoints {
    fn remove(&self) -> Result<()> {
        let remove = |path: &Path| {
            let (folder, name) = folder_of(&self.root, path)?;
            match unlinkat(&folder, name, AtFlags::empty()) {
                Err(Errno::ISDIR) => io::Result::Ok(unlinkat(&folder, name, AtFlags::REMOVEDIR)?),
                removed => Ok(removed?),
            }
        };
        self.paths.iter().try_for_each(|path| remove(path).at("remove the mount point", path))
    }
}

/// The folder that holds `path`, and its name there. The image's links are not let out of `root`.
fn folder_of<'a>(root: &Path, path: &'a Path) -> io::Result<(OwnedFd, &'a std::ffi::OsStr)> {
    let (folder, name) = path.parent().zip(path.file_name()).ok_or(io::ErrorKind::InvalidInput)?;
    let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
    Ok((openat2(File::open(root)?, folder, flags, Mode::empty(), ResolveFlags::IN_ROOT)?, name))
}

fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    serde_json::from_str(&crate::files::read_text(path)?).at("read", path)
}

fn write_json(path: &Path, value: &impl Serialize) -> Result<()> {
    fs::write(path, serde_json::to_vec(value).at("write", path)?).at("write", path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_at_fixed_paths_are_mounted_where_their_folder_is_and_leave_nothing() {
        let bundle = tempfile::tempdir().unwrap();
        let at = |path: &str| bundle.path().join(path);
        ["root/etc/tool", "outside"].iter().for_each(|folder| fs::create_dir_all(at(folder)).unwrap());
        fs::write(at("root/etc/tool/own.conf"), "the image's").unwrap();
        std::os::unix::fs::symlink(at("outside"), at("root/link")).unwrap();
        let linux = json!({"seccomp": {"defaultAction": "SCMP_ACT_ERRNO", "syscalls": []}});
        let config =
            json!({"root": {"path": "root"}, "linux": linux, "process": {"env": ["A=1", "SET=old", "UNSET=old"]}});
        write_json(&at("config.json"), &config).unwrap();
        let targets = ["/door", "/etc/tool/new.conf", "/etc/tool/own.conf", "/etc/absent/a.conf", "/link/a.conf"];
        let settings = Settings {
            variables: [("SET".into(), "new".into())].into(),
            unset: ["UNSET".into()].into(),
            mounts: targets
                .map(|target| Mount { source: "/ours".into(), target: target.into(), writable: false })
                .into(),
        };

        let made = add_to_bundle(bundle.path(), &settings).unwrap();
        let config: Value = read_json(&at("config.json")).unwrap();
        assert_eq!(config["process"]["env"], json!(["A=1", "SET=new"]));
        let mounted = config["mounts"].as_array().unwrap().iter().map(|mount| mount["destination"].as_str().unwrap());
        assert_eq!(Vec::from_iter(mounted), targets[..3]);

        fs::create_dir(at("root/door")).unwrap();
        fs::write(at("root/etc/tool/new.conf"), "").unwrap();
        made.remove().unwrap();
        let exists = ["root/door", "root/etc/tool/new.conf", "root/etc/tool/own.conf"].map(|path| at(path).exists());
        assert_eq!(exists, [false, false, true]);
        assert!(made.remove().is_err(), "one that has been moved is still somewhere");
    }
}
