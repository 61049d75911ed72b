//! What the files of setuptools say without being run: `requires.txt`, `setup.cfg` and a little of `setup.py`.

use super::Metadata;
use super::script::{Script, is_in_name};
use crate::ecosystems::pypi::fold;

/// How a `setup.py` asks where it runs.
const MACHINE_WORDS: [&str; 8] =
    ["version_info", "sys.version", "hexversion", "platform", "os.name", "python_version", "py2", "py3"];

/// An egg-info's `requires.txt`, whose sections are `[EXTRA]`, `[:MARKER]` or `[EXTRA:MARKER]`:
/// <https://setuptools.pypa.io/en/latest/deprecated/python_eggs.html#requires-txt>.
pub(super) fn recorded(text: &str) -> Metadata {
    let (mut metadata, mut extra, mut marker) = (Metadata::default(), "", "");
    for line in text.lines().map(code).filter(|line| !line.is_empty()) {
        match line.strip_prefix('[').and_then(|line| line.strip_suffix(']')) {
            Some(section) => {
                (extra, marker) = section.split_once(':').unwrap_or((section, ""));
                metadata.extras.extend((!extra.is_empty()).then(|| extra_name(extra)));
            }
            None if marker.is_empty() => metadata.add(line, &extra_name(extra)),
            None => match line.split_once(';') {
                Some((line, own)) => metadata.add(&format!("{line}; ({own}) and ({marker})"), &extra_name(extra)),
                None => metadata.add(&format!("{line}; {marker}"), &extra_name(extra)),
            },
        }
    }
    metadata
}

/// What `setup.cfg` declares, unless `setup.py` may overrule it.
pub(super) fn declared(setup_cfg: &str, setup_py: &str) -> Option<Metadata> {
    let options = section(setup_cfg, "options");
    let (_, requires) = options.iter().find(|(key, _)| key == "install-requires")?;
    if setup_py.contains("install_requires") || setup_py.contains("extras_require") {
        return None;
    }
    let mut metadata = Metadata::default();
    requires.iter().for_each(|line| metadata.add(line, ""));
    for (extra, requires) in section(setup_cfg, "options.extras_require") {
        requires.iter().for_each(|line| metadata.add(line, &extra));
        metadata.extras.push(extra);
    }
    Some(metadata)
}

/// A project's `name` or `version`, where it is written out. `setup.py` overrules `setup.cfg`.
pub fn stated<'a>(key: &str, setup_cfg: &'a str, setup_py: &'a str) -> Option<&'a str> {
    let script = Script::new(setup_py);
    match script.argument(key) {
        Some(value) => script.string(value),
        None => section(setup_cfg, "metadata").into_iter().find(|(known, _)| known == key)?.1.first().copied(),
    }
}

/// What setuptools asks the installer for before it builds. It has a fault unless all of that is written out.
pub(super) fn setup_requires(setup_cfg: &str, setup_py: &str) -> Metadata {
    let mut metadata = Metadata::default();
    let declared = section(setup_cfg, "options").into_iter().filter(|(key, _)| key == "setup-requires");
    declared.flat_map(|(_, lines)| lines).for_each(|line| metadata.add(line, ""));
    let source = setup_py.lines().map(code).collect::<Vec<_>>().join("\n").replace("SETUP_REQUIRES", "setup_requires");
    for rest in source.split("setup_requires").skip(1).map(|rest| rest.trim_start_matches(['\'', '"', ']', ' '])) {
        // In `setup_requires=setup_requires,` neither mention adds to the variable, which is read where it is set.
        let literals = match rest.strip_prefix(['=', ':']).map(str::trim_start) {
            Some("") => continue,
            Some(value) => literals(value),
            None if rest.starts_with([',', ')', '}', '\n']) && source.contains("\nsetup_requires =") => continue,
            None => None,
        };
        match literals {
            Some(literals) => literals.into_iter().for_each(|text| metadata.add(text, "")),
            None => metadata.fault = Some("its setup.py works out `setup_requires` as it runs".into()),
        }
    }
    metadata
}

/// Whether `setup.py` seems to choose its dependencies by where it runs. Its record is then only its author's.
pub(super) fn varies_by_machine(setup_py: &str) -> bool {
    // The indent of the test of the machine, while in one of its branches.
    let mut test = None;
    for line in setup_py.lines().filter(|line| !code(line).is_empty()) {
        let (indent, line) = (line.len() - line.trim_start().len(), code(line).to_ascii_lowercase());
        test = test.filter(|test| indent > *test || line.starts_with("else") || line.starts_with("elif"));
        let mut statement = line.as_str();
        if line.starts_with("if ") || line.starts_with("elif ") {
            test = test.or(asks_of_machine(&line).then_some(indent));
            statement = line.rsplit_once(':').map_or("", |(_, body)| body);
        }
        if test.is_some() && statement.split_once(['(', '=']).is_some_and(|(changed, _)| names_dependencies(changed)) {
            return true;
        }
    }
    chooses_in_an_expression(&Script::new(&setup_py.to_ascii_lowercase()))
}

/// Whether dependencies are set or added with `A if MACHINE else B`.
fn chooses_in_an_expression(script: &Script) -> bool {
    let mut start = 0;
    while let Some(at) = script.code[start..].find(['=', ':', '(']).map(|at| start + at) {
        let before = script.text[start..at].trim_end_matches([' ', '+', ']', '\'', '"']);
        start = at + 1;
        if before.rsplit(|c| !is_in_name(c) && c != '.').next().is_some_and(names_dependencies) {
            let end = script.end(start, if script.code[at..].starts_with('(') { b"" } else { b",\n" });
            let value = &script.code[start..end];
            if value.split(|c| !is_in_name(c)).any(|word| word == "if") && asks_of_machine(value) {
                return true;
            }
            start = end;
        }
    }
    false
}

fn asks_of_machine(code: &str) -> bool {
    MACHINE_WORDS.iter().any(|word| code.contains(word))
}

fn names_dependencies(code: &str) -> bool {
    let has = |words: &[&str]| words.iter().any(|word| code.contains(word));
    has(&["req", "deps", "dependenc"]) && !has(&["test", "setup_req", "python_req"])
}

/// Whether `setup.py` imports a module outside any `try`, `if` or function.
pub(super) fn always_imports(setup_py: &str, module: &str) -> bool {
    let is_it =
        |name: &str| name.trim_start().split(['.', ' ']).next().is_some_and(|top| top.eq_ignore_ascii_case(module));
    setup_py.lines().any(|line| match line.split_once(' ') {
        Some(("import", names)) => code(names).split(',').any(is_it),
        Some(("from", rest)) => is_it(rest) && rest.contains(" import"),
        _ => false,
    })
}

/// The strings of the Python string, list or tuple that `source` starts with, if it is nothing more than that.
fn literals(source: &str) -> Option<Vec<&str>> {
    fn string(source: &str) -> Option<(&str, &str)> {
        let quote = source.chars().next().filter(|first| matches!(first, '\'' | '"'))?;
        source[1..].split_once(quote)
    }
    let (mut strings, mut rest) = (Vec::new(), source);
    if let Some(inside) = source.strip_prefix(['[', '(']) {
        rest = inside.trim_start();
        while let Some((text, after)) = string(rest) {
            strings.push(text);
            rest = after.trim_start().strip_prefix(',').unwrap_or(after).trim_start();
        }
        rest = rest.strip_prefix([']', ')'])?;
    } else {
        let (text, after) = string(rest)?;
        strings.push(text);
        rest = after;
    }
    rest.trim_start_matches(' ').chars().next().is_none_or(|next| ",)}\n".contains(next)).then_some(strings)
}

/// The normalised keys of a section of `setup.cfg`, each with the entries of its list.
fn section<'a>(text: &'a str, name: &str) -> Vec<(String, Vec<&'a str>)> {
    let (mut options, header) = (Vec::<(String, Vec<&str>)>::new(), format!("[{name}]"));
    let lines = text.lines().skip_while(|line| line.trim_end() != header).skip(1);
    let lines = lines.take_while(|line| !line.starts_with('['));
    for line in lines.filter(|line| !code(line).is_empty() && !line.trim_start().starts_with(';')) {
        if line.starts_with([' ', '\t']) {
            options.last_mut().into_iter().for_each(|(_, entries)| entries.push(code(line)));
        } else if let Some((key, value)) = code(line).split_once(['=', ':']) {
            options.push((extra_name(key), value.split(';').map(str::trim).filter(|one| !one.is_empty()).collect()));
        }
    }
    options
}

/// A line without its comment.
fn code(line: &str) -> &str {
    line.split('#').next().unwrap_or_default().trim()
}

/// Old releases of setuptools took any text as an extra's name.
fn extra_name(written: &str) -> String {
    fold(&written.replace(|c: char| !c.is_ascii_alphanumeric(), "-")).trim_matches('-').to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn setup_requires_is_read_only_where_it_is_written_out() {
        for (source, expected) in [
            ("setup(name='a')  # setup_requires=x", Some("")),
            ("setup(setup_requires='a')", Some("a")),
            ("setup(setup_requires=('a', \"b>=1; os_name == 'nt'\",))", Some("a b")),
            ("keys = {'setup_requires': []}", Some("")),
            ("keys['setup_requires'] = ['a']\n", Some("a")),
            ("import a\nSETUP_REQUIRES = ['a']\nsetup(setup_requires=SETUP_REQUIRES)", Some("a")),
            ("import a\nsetup_requires = []\nsetup_requires.append('a')", None),
            ("from a import setup_requires\nsetup(setup_requires=setup_requires)", None),
            ("setup(setup_requires=['a'] + more)", None),
            ("setup(setup_requires=['a', more])", None),
            ("setup(setup_requires=['a'] if more else [])", None),
            ("setup(setup_requires=['é", None),
        ] {
            let found = setup_requires("", source);
            let names: Vec<_> = found.requires.iter().map(|requirement| requirement.name.as_str()).collect();
            assert_eq!(found.fault.is_none().then(|| names.join(" ")).as_deref(), expected, "{source}");
        }
    }

    #[test]
    fn only_dependencies_that_follow_a_test_of_the_machine_vary() {
        for (source, varies) in [
            ("if sys.platform == 'win32':\n    pass\nelse:\n    DEPS += ['a']", true),
            ("if os.name == 'nt':\n  if a:\n    keys['install_requires'] = ['a']", true),
            ("if sys.version_info < (3,):\n    sys.exit('requires Python 3')\nrequires = ['a']", false),
            ("if PY2:\n    tests_require.append('mock')", false),
            ("if __name__ == '__main__':\n    setup(\n        install_requires=['a'])", false),
        ] {
            assert_eq!(varies_by_machine(source), varies, "{source}");
        }
    }
}
