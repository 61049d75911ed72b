//! Docker's options that would open a route. Only options that are known to open none are ever passed on; these are
//! named so that their refusal can say why.

use clap::error::ErrorKind;
use clap::{Arg, ArgMatches, Args, Command, FromArgMatches};

const NETWORK: &str = "the relay is the sandbox's only network";
const PRIVILEGE: &str = "privileges and devices can lead past the door";
const SHARED: &str = "what it shares with the host or another container can lead past the door";

const REFUSED: [(&str, Option<char>, &str); 18] = [
    ("net", None, NETWORK),
    ("publish", Some('p'), NETWORK),
    ("add-host", None, NETWORK),
    ("dns", None, NETWORK),
    ("link", None, NETWORK),
    ("privileged", None, PRIVILEGE),
    ("cap-add", None, PRIVILEGE),
    ("device", None, PRIVILEGE),
    ("security-opt", None, PRIVILEGE),
    ("allow", None, PRIVILEGE),
    ("pid", None, SHARED),
    ("ipc", None, SHARED),
    ("userns", None, SHARED),
    ("volumes-from", None, SHARED),
    ("use-api-socket", None, SHARED),
    ("ssh", None, SHARED),
    ("push", None, "nothing is sent out. Push the image afterwards"),
    ("mount", None, "only a mount that is given with --volume can be checked"),
];

/// Parsing fails if any of them is given.
pub struct Refused;

impl Args for Refused {
    fn augment_args(command: Command) -> Command {
        command.args(REFUSED.map(|(name, short, _)| Arg::new(name).long(name).short(short).num_args(0..=1).hide(true)))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for Refused {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        match REFUSED.iter().find(|(name, ..)| matches.contains_id(name)) {
            Some((name, _, why)) => Err(clap::Error::raw(ErrorKind::ArgumentConflict, refusal(name, why) + "\n")),
            None => Ok(Self),
        }
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(drop)
    }
}

pub fn no_network(_: &str) -> Result<String, String> {
    Err(refusal("network", NETWORK))
}

fn refusal(name: &str, why: &str) -> String {
    format!("leave out --{name}: {why}")
}
