//! Finds expressions in a `setup.py` by its brackets, without running it or parsing it whole.

use std::ops::Range;

pub(super) struct Script<'a> {
    pub text: &'a str,
    /// The same, byte for byte, with spaces for comments and for what is inside strings.
    pub code: String,
}

impl<'a> Script<'a> {
    pub fn new(text: &'a str) -> Self {
        let (mut code, mut rest) = (String::new(), text);
        while let Some(start) = rest.find(['#', '\'', '"']) {
            code.push_str(&rest[..start]);
            rest = &rest[start..];
            let quote = ["'''", "\"\"\"", "'", "\""].into_iter().find(|quote| rest.starts_with(quote));
            let inside = match quote {
                Some(quote) => string_length(&rest[quote.len()..], quote),
                None => rest.find('\n').unwrap_or(rest.len()),
            };
            let quote = quote.unwrap_or_default();
            code.extend([quote, &" ".repeat(inside), quote]);
            rest = rest.get(inside + 2 * quote.len()..).unwrap_or_default();
        }
        code.push_str(rest);
        // A string that never ends has been given a closing quote.
        code.truncate(text.len());
        Self { text, code }
    }

    /// Where the expression at `start` ends: at one of `ends` outside its own brackets, or with those around it.
    pub fn end(&self, start: usize, ends: &[u8]) -> usize {
        let mut depth = 0usize;
        for (at, byte) in self.code.as_bytes()[start..].iter().enumerate() {
            match byte {
                b'(' | b'[' | b'{' => depth += 1,
                b')' | b']' | b'}' if depth > 0 => depth -= 1,
                b')' | b']' | b'}' => return start + at,
                _ if depth == 0 && ends.contains(byte) => return start + at,
                _ => {}
            }
        }
        self.code.len()
    }

    /// The value that the last call of `setup` gives to a keyword.
    pub fn argument(&self, keyword: &str) -> Option<Range<usize>> {
        let is_call = |(at, _): &(usize, &str)| !self.code[..*at].ends_with(is_in_name);
        let mut start = self.code.rmatch_indices("setup(").find(is_call)?.0 + "setup(".len();
        loop {
            let end = self.end(start, b",");
            if let Some((_, value)) = self.code[start..end].split_once('=').filter(|(key, _)| key.trim() == keyword) {
                return Some(end - value.len()..end);
            }
            start = self.code[end..].starts_with(',').then_some(end + 1)?;
        }
    }

    /// What a value holds, if it is one plain string.
    pub fn string(&self, value: Range<usize>) -> Option<&'a str> {
        let code = self.code[value.clone()].trim_start();
        let inside = code.trim_end().strip_prefix(['\'', '"'])?.strip_suffix(['\'', '"'])?;
        let start = value.end - code.len() + 1;
        self.text.get(start..start + inside.len()).filter(|_| inside.trim().is_empty())
    }
}

pub(super) fn is_in_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

/// The bytes before the closing quote.
fn string_length(text: &str, quote: &str) -> usize {
    let mut is_escaped = false;
    let end = text.char_indices().find(|(at, c)| {
        let ends = !is_escaped && text[*at..].starts_with(quote);
        is_escaped = !is_escaped && *c == '\\';
        ends
    });
    end.map_or(text.len(), |(at, _)| at)
}
