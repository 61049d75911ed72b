//! The options on one line of a requirements file, split as pip's `shlex` and `optparse` split them.

/// pip's options, each with its other spellings. The last two are those of older releases.
const WITH_VALUE: [(&str, &[&str]); 16] = [
    ("--index-url", &["-i", "--pypi-url"]),
    ("--extra-index-url", &[]),
    ("--constraint", &["-c"]),
    ("--requirement", &["-r"]),
    ("--editable", &["-e"]),
    ("--find-links", &["-f"]),
    ("--no-binary", &[]),
    ("--only-binary", &[]),
    ("--all-releases", &[]),
    ("--only-final", &[]),
    ("--trusted-host", &[]),
    ("--use-feature", &[]),
    ("--hash", &[]),
    ("--config-settings", &["-C"]),
    ("--global-option", &[]),
    ("--install-option", &[]),
];
const FLAGS: [&str; 5] = ["--no-index", "--pre", "--prefer-binary", "--require-hashes", "--no-require-hashes"];

/// Each option by its full name, with its value however they were joined: `-rFILE`, `--hash=X`, `-r "a b"`.
pub fn parse(text: &str) -> Result<Vec<(&'static str, String)>, &'static str> {
    let mut words = words(text).ok_or("a quote is not closed. Close it")?.into_iter();
    let mut options: Vec<(&'static str, String)> = Vec::new();
    while let Some(word) = words.next() {
        let joined = match word.strip_prefix('-') {
            Some(long) if long.starts_with('-') => word.split_once('='),
            Some(_) => word.split_at_checked(2).filter(|(_, value)| !value.is_empty()),
            // uv reads an editable as `NAME @ URL ; MARKER`.
            None => match options.last_mut().filter(|(option, _)| *option == "--editable") {
                Some((_, value)) => {
                    *value += &format!(" {word}");
                    continue;
                }
                None => return Err("a word follows the options. Put each requirement on its own line"),
            },
        };
        let option = full_name(joined.map_or(&word, |(option, _)| option))?;
        options.push(match joined {
            Some(_) if FLAGS.contains(&option) => return Err("this option takes no value. Remove the value"),
            None if FLAGS.contains(&option) => (option, String::new()),
            Some((_, value)) => (option, value.to_owned()),
            None => (option, words.next().ok_or("the last option lacks its value. Add it, or remove the option")?),
        });
    }
    Ok(options)
}

/// Any start of an option's name will do, if no other option shares it.
fn full_name(written: &str) -> Result<&'static str, &'static str> {
    let spellings = || {
        let others = WITH_VALUE.iter().flat_map(|(name, others)| others.iter().map(move |other| (*other, *name)));
        WITH_VALUE.iter().map(|(name, _)| *name).chain(FLAGS).map(|name| (name, name)).chain(others)
    };
    let exact = spellings().find(|(spelling, _)| *spelling == written);
    let mut longer = spellings().filter(|(spelling, _)| written.len() > 2 && spelling.starts_with(written));
    match (exact, longer.next(), longer.next()) {
        (Some((_, name)), ..) | (None, Some((_, name)), None) => Ok(name),
        (None, None, _) => Err("pip takes no such option in a requirements file. Correct or remove it"),
        _ => Err("several of pip's options start like this. Write its whole name"),
    }
}

/// A backslash escapes a space or a quote. Any other stays, since uv takes the paths of Windows.
fn words(text: &str) -> Option<Vec<String>> {
    let (mut words, mut word, mut quote) = (Vec::new(), String::new(), None);
    let mut characters = text.chars().chain([' ']).peekable();
    while let Some(c) = characters.next() {
        match (quote, c) {
            (None, '\\') => word.push(characters.next_if(|next| " \"'".contains(*next)).unwrap_or(c)),
            (None, ' ') => words.extend(Some(std::mem::take(&mut word)).filter(|word| !word.is_empty())),
            (None, '"' | '\'') => quote = Some(c),
            (Some(open), _) if open == c => quote = None,
            _ => word.push(c),
        }
    }
    quote.is_none().then_some(words)
}
