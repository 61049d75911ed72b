//! Whether an advisory's prose says that the package itself is malware.
//!
//! PyPA's and Go's records have no tag for that, and some of RustSec's and GitHub's lack theirs. Ordinary flaws are described
//! with the same words ("a malicious package could..."), so a sentence counts only if it states a fact.

/// What "malicious" describes when the package is the culprit.
const PUBLISHED: &str = "code crate crates dependency fork library miner module modules package packages project \
    release releases software typosquat update version versions";
const MALWARE: &str = "backdoor backdoored cryptominer infostealer malware spyware trojan trojanized";
/// Words of a report on what happened.
const FACTUAL: &str = "backdoored compromised contain contained containing contains embedded hijacked included \
    inserted introduced published removed replaced shipped ships taken trojanized typosquat typosquatting uploaded";
/// These count only when said of the malware itself, since a flaw's report also opens with "An issue was discovered".
const FOUND: &str = "added detected discovered distributed found hidden identified injected planted";
/// Words of a flaw that someone might use, or of a tool that looks for malware.
const HYPOTHETICAL: &str = "allow allowed allowing allows analysis analyzer arbitrary bypass can could crafted detect \
    detection detects enables identify if inject injection lead leads lets may might no not possible sandbox scanner \
    untrusted vulnerability vulnerable would";

pub fn reports_malware(text: &str) -> bool {
    let text = text.replace("\n\n", ". ").to_lowercase();
    let words: Vec<_> = text.split_whitespace().collect();
    words.split_inclusive(|word| word.ends_with(['.', '!', '?'])).any(|sentence| {
        let bare = sentence.iter().map(|word| word.trim_matches(|c: char| !c.is_alphanumeric()));
        states_malware(&Vec::from_iter(bare.filter(|word| !word.is_empty())))
    })
}

fn states_malware(sentence: &[&str]) -> bool {
    let first_clause = sentence.iter().position(|word| is_among(word, "that when which"));
    // What the malware then allows is no doubt that it was there.
    let is_described = |at: usize| {
        let object = sentence[at + 1..].strip_prefix(&["a"]).unwrap_or(&sentence[at + 1..]);
        let rest = after_malware(object).filter(|_| is_among(sentence[at], "contained contains included"))?;
        let is_of_an_input = first_clause.is_some_and(|start| start < at);
        (matches!(rest, ["that" | "which", ..]) && (sentence[at] != "contains" || !is_of_an_input))
            .then_some(sentence.len() - rest.len())
    };
    let sentence = &sentence[..(0..sentence.len()).find_map(is_described).unwrap_or(sentence.len())];
    let is_verdict = matches!(sentence, [.., subject, "is" | "are" | "was" | "were", "malicious" | "malware"]
        if (is_among(subject, PUBLISHED) || subject.starts_with(|c: char| c.is_ascii_digit()))
            && !sentence.iter().any(|word| is_among(word, "when whether unless where")));
    // "NAME is malware", with nothing around it.
    let is_verdict = is_verdict
        || matches!(sentence, [_, "is" | "was", "a", rest @ ..] | [_, "is" | "was", rest @ ..]
            if after_malware(rest).is_some_and(<[_]>::is_empty));
    let has = |list| sentence.iter().any(|word| is_among(word, list));
    let is_named = (0..sentence.len()).any(|at| after_malware(&sentence[at..]).is_some());
    // A headline has no verb: "Malicious package", "Malware in NAME", "Malicious crate NAME".
    let is_headline = after_malware(sentence).is_some_and(|rest| match rest {
        [] | ["in", ..] => true,
        [name] => *name != "execution",
        _ => false,
    });
    let is_found = (0..sentence.len()).any(|at| tells_of_a_find(&sentence[at..]));
    (is_headline || is_verdict || is_found || is_named && has(FACTUAL)) && !has(HYPOTHETICAL)
}

/// As in "a backdoor was found" and "they found a backdoor".
fn tells_of_a_find(words: &[&str]) -> bool {
    match (after_malware(words), words) {
        (Some(["was" | "were", verb, ..] | ["has" | "have" | "had", "been", verb, ..]), _) => is_among(verb, FOUND),
        (_, [verb, "a", rest @ ..] | [verb, rest @ ..]) => {
            ["discovered", "found"].contains(verb) && after_malware(rest).is_some()
        }
        _ => false,
    }
}

/// The words that follow, if `words` start by naming malware.
fn after_malware<'a>(words: &'a [&'a str]) -> Option<&'a [&'a str]> {
    match words {
        [word, rest @ ..] if is_among(word, MALWARE) => Some(rest),
        ["malicious", noun, rest @ ..] if is_among(noun, PUBLISHED) => Some(rest),
        ["malicious", "build" | "install" | "postinstall", "script", rest @ ..] => Some(rest),
        ["malicious", "crypto" | "go" | "npm" | "pypi" | "python", noun, rest @ ..] if is_among(noun, PUBLISHED) => {
            Some(rest)
        }
        _ => None,
    }
}

fn is_among(word: &str, list: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_report_of_malware_counts() {
        for text in [
            "Malicious package. It sent tokens to its author.",
            "Malware in abc",
            "malicious crate `abc`",
            "Embedded Malicious Code in abc",
            "`abc` was removed from crates.io due to malicious code",
            "The owner's account was taken over, and a malicious\nrelease followed",
            "abc draws charts. Version 0.3.1 introduced hidden, malicious code that reads wallets.",
            "abc 0.1.0, as found on PyPI, included a code-execution backdoor",
            "Malicious code was discovered in the tarballs of abc, starting with version 5.6.0.",
            "A backdoor has been found in abc 2.1",
            "Its owners found a backdoor in two releases",
            "The module is a malicious typosquat of abc.",
            "A malicious Go module was published under this name",
            "Version 1.0 is malicious.",
            "This package is malware.",
            "abc is malware",
            "abc contains a backdoor that allows remote code execution",
            "abc is a malicious package",
            "`abc` contained a malicious build script",
            "Version 1.0 contained malicious code that allows attackers to steal keys.",
            "Two releases were uploaded containing malware",
            "Several releases contained malicious crypto miner software.",
        ] {
            assert!(reports_malware(text), "{text}");
        }
    }

    #[test]
    fn a_flaw_that_malware_could_use_does_not() {
        for text in [
            "A malicious package could overwrite files that were published earlier",
            "Malicious package names cause a panic",
            "Malicious code execution",
            "abc contains a flaw that allows a user to run malicious code",
            "abc is a malware analysis framework, and contains a path traversal",
            "Opening a crafted wheel containing malicious code runs it",
            "An issue was discovered in abc, where malware evades the scan",
            "abc overwrites files when the package is malicious",
            "abc hangs on a reply from a server that is malicious",
            "If a wheel contained malicious code that reads files, abc ran it",
            "A file that contains malicious code which reads keys can be run",
            "No malicious code was found in abc",
            "The parser contains a bug. Malicious input makes it loop.",
            "abc was removed with its siblings, but did not contain malicious code",
            "",
        ] {
            assert!(!reports_malware(text), "{text}");
        }
    }
}
