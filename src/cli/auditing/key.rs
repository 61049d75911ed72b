//! `door audit key`.

use serde_json::json;

use super::Context;
use crate::audit::Signer;
use crate::error::Result;

pub fn run(context: &Context) -> Result<()> {
    let key = Signer::of(&context.config_of_a_door()?.state)?.key;
    context.report(&json!({ "key": key, "origin": key.origin() }), |_| key.to_string())
}
