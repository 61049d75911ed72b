//! `door lockdown`.

use std::process::ExitCode;

use crate::cli::Context;
use crate::error::Result;
use crate::link::Order;

#[derive(clap::Args)]
pub struct Arguments {
    switch: Switch,
    #[command(flatten)]
    remarks: super::remarks::Flags,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Switch {
    On,
    Off,
}

impl Arguments {
    pub fn run(self, context: &Context) -> Result<ExitCode> {
        let on = self.switch == Switch::On;
        super::throw_switch(context, Order::Lockdown(on), self.remarks.into())?;
        let words =
            if on { "Lockdown is on: every request is refused until `door lockdown off`." } else { "Lockdown is off." };
        context.report(&serde_json::json!({"lockdown": on}), |_| words.into())?;
        Ok(ExitCode::SUCCESS)
    }
}
