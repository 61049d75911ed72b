//! ONBUILD in an image's configuration: instructions that run when the image is used as a base.

use std::fmt;
use std::io::{self, Read};

use serde::de::{self, Deserialize, Deserializer, MapAccess};
use serde_json::value::RawValue;

use super::ONBUILD;
use crate::archive::{Doubt, MEMBER_LIMIT, fold, read_member};
use crate::model::Finding;

/// Inspects a configuration. Whatever is wrong with it is a finding.
pub fn findings(config: impl Read) -> Vec<Finding> {
    match onbuild(config) {
        Ok(instructions) if instructions.is_empty() => Vec::new(),
        Ok(instructions) => {
            // As JSON, so that two different lists never have one digest.
            let code = serde_json::Value::from(instructions.clone()).to_string();
            vec![Finding::new(ONBUILD).of_code(code.as_bytes()).because(&instructions.join("; "))]
        }
        Err(doubt) => vec![doubt.into()],
    }
}

/// Inspects a blob that may be a configuration. Other JSON, such as a large attestation, is not doubted unless some
/// parser could read the key `OnBuild` in it.
pub fn findings_if_config(mut blob: impl Read) -> io::Result<Vec<Finding>> {
    let mut start = Vec::new();
    blob.by_ref().take(512).read_to_end(&mut start)?;
    if start.trim_ascii_start().first().is_some_and(|byte| *byte != b'{') {
        return Ok(Vec::new());
    }
    blob.by_ref().take(MEMBER_LIMIT).read_to_end(&mut start)?;
    let mut window = start.to_ascii_lowercase();
    loop {
        // The key itself, or the escape of a letter.
        let spellings = ["onbuild", "\\u004", "\\u005", "\\u006", "\\u007"];
        if spellings.iter().any(|spelling| memchr::memmem::find(&window, spelling.as_bytes()).is_some()) {
            return Ok(findings(&start[..]));
        }
        window.drain(..window.len().saturating_sub("onbuild".len()));
        if blob.by_ref().take(1 << 20).read_to_end(&mut window)? == 0 {
            return Ok(Vec::new());
        }
        window.make_ascii_lowercase();
    }
}

/// The instructions. Go's JSON decoder ignores the case of keys and merges repeated ones, so every spelling counts.
pub fn onbuild(config: impl Read) -> Result<Vec<String>, Doubt> {
    let config = read_member("the image's configuration", config)?;
    // An artifact may have an empty configuration, from which nothing can be built.
    if config.is_empty() {
        return Ok(Vec::new());
    }
    let parse = |key| -> serde_json::Result<Vec<String>> {
        let mut instructions = Vec::new();
        for section in serde_json::from_slice::<Object>(&config)?.values(key) {
            let section: Option<Object> = serde_json::from_str(section.get())?;
            for list in section.into_iter().flat_map(|section| section.values("onbuild")) {
                instructions.extend(serde_json::from_str::<Option<Vec<String>>>(list.get())?.into_iter().flatten());
            }
        }
        Ok(instructions)
    };
    // Buildah takes the second where the first is missing. Docker's old builder wrote the same list into both.
    let both = parse("config").and_then(|usual| {
        let other = parse("container_config")?;
        let is_apart = !other.is_empty() && other != usual;
        Ok(if is_apart { [usual, vec!["# in container_config:".into()], other].concat() } else { usual })
    });
    both.map_err(|error| Doubt::new(format!("the image's configuration is malformed: {error}")))
}

/// A JSON object with all its keys, repeated ones included.
struct Object<'a>(Vec<(String, &'a RawValue)>);

impl<'a> Object<'a> {
    fn values(self, wanted: &str) -> impl Iterator<Item = &'a RawValue> {
        self.0.into_iter().filter(move |(key, _)| fold(key) == wanted).map(|(_, value)| value)
    }
}

impl<'de> Deserialize<'de> for Object<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Object(Vec::new()))
    }
}

impl<'de> de::Visitor<'de> for Object<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(entry) = map.next_entry()? {
            self.0.push(entry);
        }
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::FindingKind;

    #[test]
    fn a_list_that_is_repeated_for_the_container_keeps_its_digest() {
        let twice = r#"{"config":{"OnBuild":["RUN a"]},"container_config":{"OnBuild":["RUN a"]}}"#;
        assert_eq!(findings(twice.as_bytes()), findings(&br#"{"config":{"OnBuild":["RUN a"]}}"#[..]));
    }

    #[test]
    fn every_spelling_that_go_reads_is_found() {
        for (config, expected) in [
            (r#"{"config":{"OnBuild":["RUN a"]}}"#, Some(ONBUILD)),
            (r#"{"CONFIG":{"onbuild":["RUN a"]}}"#, Some(ONBUILD)),
            (r#"{"config":{"On\u0042uild":["RUN a"]}}"#, Some(ONBUILD)),
            (r#"{"config":{"OnBuild":["RUN a"]},"config":{}}"#, Some(ONBUILD)),
            (r#"{"config":{"OnBuild":["RUN a"],"OnBuild":null}}"#, Some(ONBUILD)),
            (r#"{"config":{"OnBuild":null}}"#, None),
            (r#"{"config":{"OnBuild":[],"Labels":{"OnBuild":"RUN a"}}}"#, None),
            (r#"{"config":null,"container_config":{"OnBuild":["RUN a"]}}"#, Some(ONBUILD)),
            (r#"{"config":{},"container_config":{"OnBuild":[]}}"#, None),
            ("{}", None),
            ("", None),
            (r#"{"config":{"OnBuild":"RUN a"}}"#, Some(FindingKind::AMBIGUOUS)),
            (r#"{} {"config":{"OnBuild":["RUN a"]}}"#, Some(FindingKind::AMBIGUOUS)),
        ] {
            assert_eq!(findings(config.as_bytes()).first().map(|finding| finding.kind), expected, "{config}");
        }
    }
}
