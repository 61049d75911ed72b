//! A container that is never started, from which an image's files are copied.

use std::fs::File;
use std::process::Stdio;

use super::engine::{ENGINE_WAIT, Engine};
use super::program::{self, Transcript};
use crate::error::{AtPath, Error, Result};

pub struct Unstarted {
    engine: Engine,
    id: String,
}

impl Unstarted {
    /// `None` if no engine here has the image.
    pub fn of(image: &str) -> Result<Option<Self>> {
        let Some(engine) = [Engine::Docker, Engine::Podman].into_iter().find(|it| it.id_of(image).is_some()) else {
            return Ok(None);
        };
        let create = ["create", "--pull=never", "--network=none", "--entrypoint=/never-started", "--", image];
        Ok(Some(Self { engine, id: engine.ask(&create, ENGINE_WAIT)? }))
    }

    /// A tar archive of the file or folder at `path`, under its last name. `None` if there is none.
    pub fn copy(&self, path: &str) -> Result<Option<File>> {
        let folder = std::env::temp_dir();
        let (archive, complaints) = (tempfile::tempfile().at("write in", &folder)?, Transcript::new()?);
        let mut command = self.engine.command(&["cp", &format!("{}:/{path}", self.id), "-"]);
        command.stdin(Stdio::null()).stdout(archive.try_clone().at("write in", &folder)?).stderr(complaints.sink()?);
        let mut child = program::spawn(&mut command)?;
        if program::wait(&mut child, ENGINE_WAIT).is_some_and(|status| status.success()) {
            return Ok(Some(archive));
        }
        let (_, why) = ((child.kill(), child.wait()), complaints.end());
        // Neither engine has an exit status for this.
        let is_missing = ["could not find the file", "no such container:path", "no such file", "could not be found"];
        match is_missing.iter().any(|words| why.to_lowercase().contains(words)) {
            true => Ok(None),
            false => Err(Error::failed(format!("{} cannot copy /{path} from the image: {why}", self.engine.name()))),
        }
    }
}

impl Drop for Unstarted {
    fn drop(&mut self) {
        if let Err(error) = self.engine.ask(&["rm", "--volumes", &self.id], ENGINE_WAIT) {
            tracing::warn!("{error}");
        }
    }
}
