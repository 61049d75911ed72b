//! Whether source may call another crate's macro, which can declare any module of the caller.

use proc_macro2::{Delimiter, TokenTree};

const STANDARD: &str = "\
    assert assert_eq assert_ne cfg column compile_error concat dbg debug_assert debug_assert_eq debug_assert_ne env \
    eprint eprintln file format format_args include include_bytes include_str line matches module_path option_env panic \
    print println stringify todo unimplemented unreachable vec write writeln \
    derive test Clone Copy Debug Default Eq Hash Ord PartialEq PartialOrd";
/// Attributes that the compiler reads itself, and whose arguments are no attributes.
const INERT: &str = "\
    allow cfg cold deny deprecated doc feature forbid inline link must_use non_exhaustive path repr test \
    track_caller warn";
/// Before a `!` that negates.
const KEYWORDS: [&str; 5] = ["if", "in", "match", "return", "while"];

/// For the token at `at`. The source's own macros count too, since only the compiler can tell them apart.
pub fn may_be_foreign(tokens: &[TokenTree], at: usize) -> bool {
    let (before, after) = (&tokens[..at], &tokens[at + 1..]);
    let name = match &tokens[at] {
        TokenTree::Ident(name) => name,
        TokenTree::Group(group) if group.delimiter() == Delimiter::Bracket && is_attribute(before) => {
            return !is_built_in(&Vec::from_iter(group.stream()), false);
        }
        _ => return false,
    };
    match name.to_string().as_str() {
        // These can give a standard name to another macro.
        "macro_use" | "r#macro_use" | "macro_rules" | "macro" => true,
        "as" | "mod" if text(after.first()).trim_start_matches("r#") == "std" => true,
        "use" => {
            let mut path = after.iter().take_while(|token| ![";", "use"].contains(&&*text(Some(token))));
            // `use ::std::env` is standard too.
            path.clone().map(|token| text(Some(token))).find(|it| it != ":").is_none_or(|root| root != "std")
                && path.any(may_bind_a_standard_name)
        }
        name if text(after.first()) == "!" && after.get(1).is_some_and(is_group) && !KEYWORDS.contains(&name) => {
            let has_path = before.last_chunk::<2>().is_some_and(|pair| pair.iter().all(|it| text(Some(it)) == ":"));
            has_path || !is_standard(name)
        }
        _ => false,
    }
}

pub fn is_attribute(before: &[TokenTree]) -> bool {
    let mut back = before.iter().rev().map(|token| text(Some(token)));
    let last = back.next().unwrap_or_default();
    last == "#" || last == "!" && back.next().is_some_and(|it| it == "#")
}

/// One `cfg_attr` is looked into, which bounds the recursion.
fn is_built_in(attribute: &[TokenTree], is_conditional: bool) -> bool {
    let arguments = match attribute.get(1) {
        Some(TokenTree::Group(group)) => Vec::from_iter(group.stream()),
        _ => Vec::new(),
    };
    let mut arguments = arguments.split(|token| text(Some(token)) == ",").filter(|it| !it.is_empty());
    match text(attribute.first()).as_str() {
        _ if text(attribute.get(1)) == ":" => false,
        "derive" => arguments.all(|it| it.len() == 1 && is_standard(&text(it.first()))),
        "cfg_attr" => !is_conditional && arguments.skip(1).all(|it| is_built_in(it, true)),
        name => INERT.split(' ').any(|inert| inert == name),
    }
}

/// Empty for a group, which may be most of the file.
fn text(token: Option<&TokenTree>) -> String {
    token.filter(|it| !is_group(it)).map(TokenTree::to_string).unwrap_or_default()
}

fn may_bind_a_standard_name(token: &TokenTree) -> bool {
    let mut open = vec![token.clone()];
    while let Some(token) = open.pop() {
        match token {
            TokenTree::Group(group) => open.extend(group.stream()),
            other => {
                let name = other.to_string();
                let name = name.trim_start_matches("r#");
                if is_standard(name) || ["std", "*"].contains(&name) {
                    return true;
                }
            }
        }
    }
    false
}

fn is_standard(name: &str) -> bool {
    STANDARD.split(' ').any(|standard| standard == name)
}

fn is_group(token: &TokenTree) -> bool {
    matches!(token, TokenTree::Group(_))
}
