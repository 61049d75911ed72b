//! The settings of pip, uv, Poetry and PDM.

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;

use super::{Pypi, discover};
use crate::clients::{Access, Client, Found, HEADING, Settings, USER, line};
use crate::error::Result;
use crate::text::toml_string;

/// pip passes over an empty variable, but a blank one overrides its configuration files with an empty list.
const NONE_FOR_PIP: &str = " ";

impl Client for Pypi {
    fn settings(&self, access: &Access, settings: &mut Settings) {
        // Each of these would ask for something that no allowlist has.
        settings.set(&["PIP_DISABLE_PIP_VERSION_CHECK"], "1");
        settings.set(&["PDM_CHECK_UPDATE"], "false");
        settings.set_if(&["REQUESTS_CA_BUNDLE", "PIP_CERT"], access.ca.as_deref());
        settings.set_if(&["PIP_TIMEOUT", "PIP_DEFAULT_TIMEOUT", "UV_HTTP_TIMEOUT"], access.timeout);
        settings.set_if(&["POETRY_REQUESTS_TIMEOUT", "PDM_REQUEST_TIMEOUT"], access.timeout);
        if access.proxy {
            settings.unset.insert("PIP_PROXY");
        } else {
            name_the_index(access, settings);
        }
    }

    fn discover<'a>(&self, found: &'a mut Found) -> LocalBoxFuture<'a, Result<()>> {
        discover::find(found).boxed_local()
    }
}

fn name_the_index(access: &Access, settings: &mut Settings) {
    settings.set(&["PIP_INDEX_URL", "UV_DEFAULT_INDEX"], &access.signed_in_at("/pypi/simple/"));
    // Only in proxy mode can uv reach an interpreter that is pinned as a plain file.
    settings.set(&["UV_PYTHON_DOWNLOADS"], "never");
    settings.set(&["PIP_EXTRA_INDEX_URL", "PIP_FIND_LINKS"], NONE_FOR_PIP);
    settings.unset.extend(["PIP_NO_INDEX", "UV_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL", "UV_FIND_LINKS"]);
    settings.set(&["PDM_PYPI_URL"], &access.at("/pypi/simple/"));
    let token = access.token.as_deref();
    settings.set_or_unset(&["PDM_PYPI_USERNAME", "POETRY_HTTP_BASIC_DOOR_USERNAME"], token.map(|_| USER));
    settings.set_or_unset(&["PDM_PYPI_PASSWORD", "POETRY_HTTP_BASIC_DOOR_PASSWORD"], token);
    if access.is_plain_http_off_loopback() {
        settings.set(&["PIP_TRUSTED_HOST"], access.host());
        settings.set(&["PDM_PYPI_VERIFY_SSL"], "false");
    }
    settings.add_file("pip.conf", pip(access));
    settings.add_file("uv/uv.toml", uv(access));
    settings.notes.push(
        "an unchanged `uv sync --locked`, `uv run` or `poetry install` ignores or rejects another index. For those, \
         use `door env --proxy`"
            .into(),
    );
}

fn pip(access: &Access) -> String {
    let index = access.signed_in_at("/pypi/simple/");
    [
        format!("{HEADING}[global]\nindex-url = {index}\ndisable-pip-version-check = true\n"),
        line("trusted-host", access.is_plain_http_off_loopback().then(|| access.host())),
        line("cert", access.ca.as_ref()),
        line("timeout", access.timeout),
    ]
    .concat()
}

fn uv(access: &Access) -> String {
    let index = toml_string(&access.signed_in_at("/pypi/simple/"));
    format!("{HEADING}python-downloads = \"never\"\n\n[[index]]\nname = \"door\"\nurl = {index}\ndefault = true\n")
}
