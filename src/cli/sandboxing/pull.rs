//! `door pull`.

use std::collections::BTreeMap;

use serde_json::json;

use super::harness::Harness;
use super::session::{self, Identity, Work};
use crate::cli::Context;
use crate::error::Result;
use crate::sandbox::Site;
use crate::sandbox::engine::Engine;
use crate::sandbox::janitor::Janitor;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    identity: Identity,
    /// The container engine that gets them [default: the first that is installed]
    #[arg(long)]
    engine: Option<Engine>,
    /// Such as linux/arm64
    #[arg(long)]
    platform: Option<String>,
    #[command(flatten)]
    harness: Harness,
    /// One that the engine has already stays as it is
    #[arg(required = true, value_name = "IMAGE")]
    images: Vec<String>,
}

impl Arguments {
    pub fn run(self, context: &Context) -> Result<u8> {
        let work = work(context, self.engine, self.images, self.platform)?;
        session::run(context, self.identity, &self.harness.adopt(work))
    }
}

pub fn work(
    context: &Context,
    engine: Option<Engine>,
    images: Vec<String>,
    platform: Option<String>,
) -> Result<Work<'_>> {
    let engine = Engine::find(engine)?;
    let run = move |site: &Site, janitor: &Janitor| {
        let ids = images.iter().map(|image| Ok((image, engine.obtain(image, platform.as_deref(), site, janitor)?)));
        let ids = ids.collect::<Result<BTreeMap<_, _>>>()?;
        let lines = |_: &_| ids.iter().map(|(image, id)| [image, " ", id, "\n"].concat()).collect();
        context.report(&json!({"images": ids}), lines).map(|()| 0)
    };
    Ok(Work { kind: "pull", scratch: std::env::temp_dir(), is_for_harness: false, run: Box::new(run) })
}
