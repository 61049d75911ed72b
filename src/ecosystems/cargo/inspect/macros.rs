//! Whether source may call another crate's macro, which can declare any module of the caller.

use proc_macro2::TokenTree;

const STANDARD: &str = "\
    assert assert_eq assert_ne cfg column compile_error concat dbg debug_assert debug_assert_eq debug_assert_ne env \
    eprint eprintln file format format_args include include_bytes include_str line matches module_path option_env panic \
    print println stringify todo unimplemented unreachable vec write writeln";
/// Before a `!` that negates.
const KEYWORDS: [&str; 5] = ["if", "in", "match", "return", "while"];

/// For the token at `at`. The source's own macros count too, since only the compiler can tell them apart.
pub fn may_be_foreign(tokens: &[TokenTree], at: usize) -> bool {
    let TokenTree::Ident(name) = &tokens[at] else { return false };
    let (before, after) = (&tokens[..at], &tokens[at + 1..]);
    let text =
        |token: Option<&TokenTree>| token.filter(|it| !is_group(it)).map(TokenTree::to_string).unwrap_or_default();
    match name.to_string().as_str() {
        // These can give a standard name to another macro.
        "macro_use" | "r#macro_use" => true,
        "use" => {
            let mut path = after.iter().take_while(|token| ![";", "use"].contains(&&*text(Some(token))));
            !["std", "core"].contains(&&*text(after.first())) && path.any(has_standard_name)
        }
        name if text(after.first()) == "!" && after.get(1).is_some_and(is_group) && !KEYWORDS.contains(&name) => {
            let has_path = before.last_chunk::<2>().is_some_and(|pair| pair.iter().all(|it| text(Some(it)) == ":"));
            has_path || !is_standard(name)
        }
        _ => false,
    }
}

fn has_standard_name(token: &TokenTree) -> bool {
    let mut open = vec![token.clone()];
    while let Some(token) = open.pop() {
        match token {
            TokenTree::Group(group) => open.extend(group.stream()),
            TokenTree::Ident(name) if is_standard(name.to_string().trim_start_matches("r#")) => return true,
            _ => {}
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
