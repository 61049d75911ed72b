//! apt's settings. Its sources stay as they are.

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;

use super::{APT, Apt, discover};
use crate::clients::{Access, Client, Found, HEADING, Settings, Tree};
use crate::error::Result;

/// apt reads these in order, and the last word counts.
const FILE: &str = "apt/apt.conf.d/zz-door";

/// The door's index has no signature: the upstream's was checked when locking, and apt still checks each deb's hash.
/// The lists are kept apart, since apt refuses an unsigned one in place of a signed one that the image has.
const TRUST: &str = r#"Acquire::AllowInsecureRepositories "true";
Acquire::AllowReleaseInfoChange "true";
APT::Get::AllowUnauthenticated "true";
Dir::Cache::pkgcache "";
Dir::Cache::srcpkgcache "";
"#;

impl Client for Apt {
    fn settings(&self, access: &Access, settings: &mut Settings) {
        if access.keys_of(APT).next().is_none() {
            return;
        }
        if !access.proxy {
            settings
                .notes
                .push("apt keeps its sources only in proxy mode. For it, use `door env --proxy --out DIR`".into());
            return;
        }
        let (proxy, lists) = (access.proxy_url(), access.scratch.as_deref().unwrap_or("lists-door"));
        let mut text = format!("{HEADING}{TRUST}Dir::State::Lists \"{lists}/\";\n");
        text.extend(["http", "https"].map(|scheme| format!("Acquire::{scheme}::Proxy \"{proxy}\";\n")));
        // Its quotes have no escape.
        text.extend(
            access.ca.iter().filter(|ca| !ca.contains('"')).map(|ca| format!("Acquire::https::CAInfo \"{ca}\";\n")),
        );
        settings.add_file(FILE, text);
        settings.read_from_etc.push(FILE);
        settings.set_if(&["APT_CONFIG"], access.file(FILE).as_deref());
        settings.notes.push(match access.folder {
            Some(_) => {
                format!("under sudo apt has no variables, so also mount {FILE} at /etc/{FILE}. Leave it in no image")
            }
            None => "apt needs a file, which `door env --proxy --out DIR` writes".into(),
        });
    }

    fn discover<'a>(&self, found: &'a mut Found) -> LocalBoxFuture<'a, Result<()>> {
        async { discover::this_machine(found) }.boxed_local()
    }

    fn base_paths(&self) -> &'static [&'static str] {
        &[discover::STATUS, "/etc/apt", "/usr/share/keyrings", "/etc/os-release", "/usr/lib/os-release"]
    }

    fn describe_base(&self, image: &str, tree: &dyn Tree, found: &mut Found) -> Result<Option<String>> {
        discover::image(image, tree, found)
    }
}
