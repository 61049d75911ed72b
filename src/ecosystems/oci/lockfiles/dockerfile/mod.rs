//! <https://docs.docker.com/reference/dockerfile/>

mod downloads;
mod syntax;

use std::collections::HashMap;

use self::syntax::Instruction;
use super::variables::{Syntax, Variables, expand};
use super::{Lockfile, PassedOver, add_image, parse_image, parse_platform, pass_over, skip_remote_with_hashes};
use crate::error::Result;
use crate::resolve::lockfile::{Unserved, wrong};
use crate::source_file::SourceFile;

const SIZE_LIMIT: usize = 4 << 20;
/// Many services may build one large Dockerfile, each for many platforms.
const WORK_LIMIT: usize = 32 << 20;
const CONTEXT_LIMIT: usize = 100;
/// Each stage starts with a copy of its parent's variables, so both are bounded.
const STAGE_LIMIT: usize = 500;
const VARIABLE_LIMIT: usize = 1000;
const WITHOUT_DOWNLOADS: [&str; 11] = [
    "CMD",
    "ENTRYPOINT",
    "EXPOSE",
    "HEALTHCHECK",
    "LABEL",
    "MAINTAINER",
    "SHELL",
    "STOPSIGNAL",
    "USER",
    "VOLUME",
    "WORKDIR",
];

/// What a builder is told beside the Dockerfile.
#[derive(Default)]
pub(super) struct Build {
    pub arguments: Variables,
    /// The last stage to build. Without one, any may be asked for.
    pub target: Option<String>,
    /// Without any, it is built for the list's own.
    pub platforms: Vec<String>,
    /// Names that stand for something else, and the image for each that stands for one.
    pub contexts: Vec<(String, Option<String>)>,
}

/// An image that a build pulls.
pub(super) struct Pull {
    pub image: String,
    pub platform: Option<String>,
    pub place: String,
}

/// Whether a file with this first instruction is a Dockerfile, and not a requirement such as `arg >= 1`.
pub fn starts_dockerfile(line: &str) -> bool {
    line.split_once(char::is_whitespace).is_some_and(|(word, rest)| {
        (word.eq_ignore_ascii_case("FROM") || word.eq_ignore_ascii_case("ARG"))
            && !rest.trim_start().starts_with(['=', '<', '>', '~', '!', ';', '@', '[', '(', '#'])
    })
}

pub fn dockerfile(file: &SourceFile, lockfile: &mut Lockfile) -> Result<()> {
    let pulls = read(file, &Build::default(), lockfile)?;
    pulls.iter().try_for_each(|pull| add_image(lockfile, &pull.image, pull.platform.as_deref(), &pull.place))
}

pub(super) fn read(file: &SourceFile, build: &Build, lockfile: &mut Lockfile) -> Result<Vec<Pull>> {
    let path = file.path.display().to_string();
    if file.text.len() > SIZE_LIMIT {
        return Err(wrong(&path, "a Dockerfile may have 4 MiB at most. Move its here-documents into files"));
    }
    let parsed = syntax::parse(&file.text);
    let (preamble, stages) = stages(&parsed.instructions, &path)?;
    let last = match &build.target {
        None => stages.len() - 1,
        Some(target) => (stages.iter().position(|stage| stage.name == Some(target.to_lowercase())))
            .ok_or_else(|| wrong(&path, format!("it has no stage {target:?}. Correct the service's `target`")))?,
    };
    let listed = lockfile.containers.platforms.clone();
    let targets = if build.platforms.is_empty() { &listed } else { &build.platforms };
    lockfile.containers.work += file.text.len() * targets.len().max(1);
    if lockfile.containers.work > WORK_LIMIT || build.contexts.len() > CONTEXT_LIMIT {
        let fault =
            format!("a build may have {CONTEXT_LIMIT} contexts, and all of a file's builds 32 MiB of Dockerfiles");
        return Err(wrong(&path, format!("{fault}. Split the Compose file")));
    }
    let mut pulls = Vec::new();
    let frontend = build.arguments.get("BUILDKIT_SYNTAX").and_then(Option::as_deref).or(parsed.frontend);
    pulls.extend(frontend.map(|image| Pull { image: image.to_owned(), platform: None, place: format!("{path}:1") }));
    for target in targets.iter().map(Some).chain(targets.is_empty().then_some(None)) {
        // Another platform's image is built on one of the list's.
        let builder = target.filter(|_| build.platforms.is_empty()).or(listed.first());
        let mut walk = Walk {
            path: &path,
            syntax: Syntax::Dockerfile(parsed.escape),
            build,
            stages: &stages,
            globals: platform_variables("TARGET", target).chain(platform_variables("BUILD", builder)).collect(),
            target: target.cloned(),
            finished: HashMap::new(),
            pulls: &mut pulls,
            lockfile,
        };
        walk.declare_globals(preamble)?;
        // The classic builder runs every stage up to the target, needed or not.
        stages[..=last].iter().try_for_each(|stage| walk.stage(stage))?;
    }
    Ok(pulls)
}

struct Stage<'a> {
    from: &'a Instruction,
    /// In lower case.
    name: Option<String>,
    body: &'a [Instruction],
}

/// The `ARG` instructions before the first stage, and at least one stage.
fn stages<'a>(instructions: &'a [Instruction], path: &str) -> Result<(&'a [Instruction], Vec<Stage<'a>>)> {
    let (preamble, rest) = instructions.split_at(instructions.iter().take_while(|one| one.keyword == "ARG").count());
    let stage = |instructions: &'a [Instruction]| {
        let from = &instructions[0];
        let fault = |why| Err(wrong(&format!("{path}:{}", from.line), why));
        let name = match &from.arguments[..] {
            _ if from.keyword != "FROM" => return fault("only ARG may come before FROM. Is this a Dockerfile?"),
            [] => return fault("FROM names no image. Add one"),
            [_] => None,
            [_, word, name] if word.eq_ignore_ascii_case("AS") => Some(name.to_lowercase()),
            _ => {
                return fault(
                    "write FROM IMAGE or FROM IMAGE AS NAME. If this is a script's line, end its here-document",
                );
            }
        };
        Ok(Stage { from, name, body: &instructions[1..] })
    };
    let stages: Vec<_> = rest.chunk_by(|_, next| next.keyword != "FROM").map(stage).collect::<Result<_>>()?;
    match stages.len() {
        0 => Err(wrong(path, "this Dockerfile has no FROM. Add one")),
        1..=STAGE_LIMIT => Ok((preamble, stages)),
        _ => Err(wrong(path, format!("a Dockerfile may have {STAGE_LIMIT} stages at most. Split it"))),
    }
}

/// `TARGETARCH` and its kin.
fn platform_variables(prefix: &str, platform: Option<&String>) -> impl Iterator<Item = (String, Option<String>)> {
    let part = |index| platform.map(|platform| platform.split('/').nth(index).unwrap_or_default().to_owned());
    let values = [("PLATFORM", platform.cloned()), ("OS", part(0)), ("ARCH", part(1)), ("VARIANT", part(2))];
    values.map(|(name, value)| (format!("{prefix}{name}"), value)).into_iter()
}

/// One build, for one platform.
struct Walk<'a> {
    path: &'a str,
    syntax: Syntax,
    build: &'a Build,
    stages: &'a [Stage<'a>],
    globals: Variables,
    target: Option<String>,
    /// The named stages so far.
    finished: HashMap<String, Scope>,
    pulls: &'a mut Vec<Pull>,
    lockfile: &'a mut Lockfile,
}

/// What holds within a stage, and in those that start from it.
#[derive(Clone)]
struct Scope {
    variables: Variables,
    platform: Option<String>,
}

impl Walk<'_> {
    fn declare_globals(&mut self, preamble: &[Instruction]) -> Result<()> {
        let mut globals = self.globals.clone();
        for (name, value) in &mut globals {
            *value = self.build.arguments.get(name).unwrap_or(value).clone();
        }
        preamble.iter().try_for_each(|instruction| self.declare(instruction, &mut globals))?;
        self.globals = globals;
        Ok(())
    }

    fn stage(&mut self, stage: &Stage) -> Result<()> {
        if stage.name.as_deref().is_some_and(|name| self.context(name).is_some()) {
            return Ok(());
        }
        let (place, globals) = (self.place(stage.from), self.globals.clone());
        let platform = match stage.from.flag("platform").next() {
            None => self.target.clone(),
            // The list is for every platform.
            Some(written) if self.target.is_none() && written.contains('$') => None,
            Some(written) => match self.fill(written, &globals, &place).filter(|platform| !platform.is_empty()) {
                Some(platform) => Some(parse_platform(&platform, &place)?),
                None => self.target.clone(),
            },
        };
        let mut scope = Scope { variables: Variables::new(), platform };
        if let Some(base) = self.fill(&stage.from.arguments[0], &globals, &place) {
            match self.finished.get(&base.to_lowercase()) {
                Some(parent) => scope = parent.clone(),
                None => self.pull(&base, &scope, &place),
            }
        }
        stage.body.iter().try_for_each(|instruction| self.instruction(instruction, &mut scope))?;
        self.finished.extend(stage.name.clone().map(|name| (name, scope)));
        Ok(())
    }

    fn instruction(&mut self, instruction: &Instruction, scope: &mut Scope) -> Result<()> {
        let place = self.place(instruction);
        match &*instruction.keyword {
            "ARG" | "ENV" => self.declare(instruction, &mut scope.variables)?,
            "COPY" => instruction.flag("from").for_each(|written| self.source(written, scope, &place)),
            "ADD" => {
                let sources = instruction.arguments.split_last().map_or(&[][..], |(_, sources)| sources);
                // A builder takes only one.
                let hashes =
                    instruction.flag("checksum").take(2).filter_map(|it| self.fill(it, &scope.variables, &place));
                let hashes = Vec::from_iter(hashes);
                // Only these can turn out to be addresses.
                for written in sources.iter().filter(|source| source.contains(['$', ':'])) {
                    if let Some(source) = self.fill(written, &scope.variables, &place) {
                        skip_remote_with_hashes(self.lockfile, &place, &source, &hashes);
                    }
                }
            }
            "RUN" => {
                for field in instruction.flag("mount").flat_map(|mount| mount.split(',')) {
                    match field.replace(['"', '\''], "").split_once('=') {
                        Some((key, written)) if key.eq_ignore_ascii_case("from") => self.source(written, scope, &place),
                        _ => {}
                    }
                }
                let script = format!("{}\n{}", instruction.arguments.join(" "), instruction.documents);
                if !instruction.flag("network").any(|network| network == "none") {
                    for command in downloads::downloads(&script) {
                        pass_over(self.lockfile, &place, &format!("`{command}`"), PassedOver::Command);
                    }
                }
            }
            keyword if WITHOUT_DOWNLOADS.contains(&keyword) => {}
            _ => pass_over(self.lockfile, &place, "this line", PassedOver::Instruction),
        }
        Ok(())
    }

    /// Carries out `ARG` or `ENV`.
    fn declare(&self, instruction: &Instruction, variables: &mut Variables) -> Result<()> {
        let is_argument = instruction.keyword == "ARG";
        let pairs = match &instruction.arguments[..] {
            [name, value @ ..] if !is_argument && !name.contains('=') => &[format!("{name}={}", value.join(" "))][..],
            pairs => pairs,
        };
        for pair in pairs {
            let (name, default) = pair.split_once('=').map_or((&**pair, None), |(name, value)| (name, Some(value)));
            let given = self.build.arguments.get(name).filter(|_| is_argument).cloned();
            let written = default.map(|default| expand(default, variables, self.syntax));
            // Within a stage, `ARG NAME` brings in the value from before the first.
            let value = given.or(written).or_else(|| self.globals.get(name).cloned());
            variables.extend(value.map(|value| (name.to_owned(), value)));
        }
        if variables.len() > VARIABLE_LIMIT {
            let fault = format!("a stage may have {VARIABLE_LIMIT} variables at most. Move some into a file");
            return Err(wrong(&self.place(instruction), fault));
        }
        Ok(())
    }

    /// The stage, context or image that files are copied or mounted from.
    fn source(&mut self, written: &str, scope: &Scope, place: &str) {
        // Builders that take a variable here look among the global ones too.
        let source =
            [&scope.variables, &self.globals].into_iter().find_map(|known| expand(written, known, self.syntax));
        let Some(source) = source else { return self.lockfile.reading.skip(place, written, Unserved::Variable) };
        let name = Some(source.to_lowercase());
        let is_stage = source.parse::<u32>().is_ok() || self.stages.iter().any(|stage| stage.name == name);
        if !source.is_empty() && (!is_stage || self.context(&source).is_some()) {
            self.pull(&source, scope, place);
        }
    }

    fn pull(&mut self, name: &str, scope: &Scope, place: &str) {
        let image = self.context(name).cloned().unwrap_or_else(|| (name != "scratch").then(|| name.to_owned()));
        let platform = scope.platform.clone();
        self.pulls.extend(image.map(|image| Pull { image, platform, place: place.to_owned() }));
    }

    /// A context takes the place of a stage or an image of its name, however the image is spelt.
    fn context(&self, name: &str) -> Option<&Option<String>> {
        let image = parse_image(name);
        let is_it = |key: &str| key.eq_ignore_ascii_case(name) || image.is_some() && parse_image(key) == image;
        self.build.contexts.iter().find(|(key, _)| is_it(key)).map(|(_, image)| image)
    }

    /// Fills in the variables, or notes that one is unknown.
    fn fill(&mut self, written: &str, variables: &Variables, place: &str) -> Option<String> {
        let filled = expand(written, variables, self.syntax);
        if filled.is_none() {
            self.lockfile.reading.skip(place, written, Unserved::Variable);
        }
        filled
    }

    fn place(&self, instruction: &Instruction) -> String {
        format!("{}:{}", self.path, instruction.line)
    }
}
