//! `door audit rotate`.

use serde_json::json;

use super::Context;
use crate::error::{Error, Result};
use crate::keeper;
use crate::link::{Order, Outcome};

pub fn run(context: &Context) -> Result<()> {
    let Outcome::LogRotated { sealed, key } = keeper::carry_out(&context.config_of_a_door()?, Order::RotateLog)? else {
        return Err(Error::failed("the running door did not rotate its log. Restart it with this version of door"));
    };
    let sealed = sealed.display().to_string();
    context.report(&json!({ "sealed": sealed, "key": key }), |_| {
        format!("The old log is sealed in {sealed}, and its key still verifies the chain. The new key is:\n{key}")
    })
}
