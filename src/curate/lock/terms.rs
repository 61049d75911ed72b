//! The options of `door allow` that become keys of a rule.

use toml_edit::{Array, InlineTable, Value};

use crate::model::{Ecosystem, Spec};
use crate::text::one_of;

/// What the command line adds to each new rule.
#[derive(Debug, Clone, Default, clap::Args)]
pub struct SpecTerms {
    /// Take these packages from another upstream of door.toml
    #[arg(long, value_name = "KEY", requires = "packages")]
    upstream: Option<String>,
    /// Take these debs from one suite, such as bookworm-backports
    #[arg(long, value_name = "NAME", requires = "packages")]
    suite: Option<String>,
    /// Pin nothing that these debs only recommend
    #[arg(long, requires = "packages")]
    no_recommends: bool,
    /// The features of these crates, beside the default ones [default: all]
    #[arg(long, value_name = "NAME", value_delimiter = ',', requires = "packages")]
    features: Option<Vec<String>>,
    /// Pin just these files of these models or data sets, such as 'onnx/*'. Repeat it, or use commas, for several
    #[arg(long, value_name = "PATTERN", value_delimiter = ',', requires = "packages")]
    files: Option<Vec<String>>,
    /// Pin the newest N matches, or all
    #[arg(long, value_name = "N|all", value_parser = parse_keep, requires = "packages")]
    keep: Option<String>,
    /// Pin nothing that these packages depend on
    #[arg(long, requires = "packages")]
    no_dependencies: bool,
}

impl SpecTerms {
    /// The keys of the rule for `spec`, other than `version`.
    pub(super) fn keys(&self, spec: &Spec) -> Result<InlineTable, String> {
        let list = |items: &[String]| Value::Array(items.iter().filter(|item| !item.is_empty()).collect::<Array>());
        let number_or_all = |keep: &String| keep.parse::<i64>().map_or_else(|_| Value::from(keep), Value::from);
        let given = [
            ("extras", "an extra", (!spec.extras.is_empty()).then(|| list(&spec.extras))),
            ("features", "--features", self.features.as_deref().map(list)),
            ("files", "--files", self.files.as_deref().map(list)),
            ("keep", "--keep", self.keep.as_ref().map(number_or_all)),
            ("upstream", "--upstream", self.upstream.as_ref().map(Value::from)),
            ("suite", "--suite", self.suite.as_ref().map(Value::from)),
            ("recommends", "--no-recommends", self.no_recommends.then(|| false.into())),
            ("dependencies", "--no-dependencies", self.no_dependencies.then(|| false.into())),
        ];
        let mut keys = InlineTable::new();
        for (key, option, value) in given.into_iter().filter_map(|(key, option, value)| Some((key, option, value?))) {
            let takes = |ecosystem: &Ecosystem| ecosystem.info().rule_options.contains(&key);
            if !takes(&spec.package.ecosystem) {
                let takers = one_of(&Vec::from_iter(Ecosystem::all().filter(takes).map(Ecosystem::as_str)));
                return Err(format!("{option} is for packages of {takers}. Allow {spec} apart from them"));
            }
            keys.insert(key, value);
        }
        Ok(keys)
    }
}

fn parse_keep(text: &str) -> Result<String, String> {
    let is_valid = text == "all" || text.parse::<u32>().is_ok_and(|count| (1..=100_000).contains(&count));
    is_valid.then(|| text.to_owned()).ok_or_else(|| "give a number from 1 to 100000, or all".into())
}
