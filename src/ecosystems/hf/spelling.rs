//! How repositories, revisions and paths are written.

use crate::model::Artifact;
use crate::text::clip;

pub const MAIN: &str = "main";
pub const DATASETS: &str = "datasets/";
/// The key of an artifact's `meta` for the names under which its commit was asked for, with spaces between them.
pub const REVISIONS: &str = "revisions";

const WEIGHTS: [&str; 22] = [
    "safetensors",
    "bin",
    "pt",
    "pth",
    "ckpt",
    "pkl",
    "pickle",
    "joblib",
    "h5",
    "hdf5",
    "keras",
    "msgpack",
    "onnx",
    "onnx_data",
    "gguf",
    "ggml",
    "tflite",
    "ot",
    "pb",
    "npz",
    "mlmodel",
    "nemo",
];

/// `NAME` or `ORG/NAME`, perhaps after `datasets/`.
pub fn parse_name(text: &str) -> Result<String, String> {
    let parts = Vec::from_iter(text.strip_prefix(DATASETS).unwrap_or(text).split('/'));
    match parts.len() <= 2 && parts.iter().all(|part| is_word(part, "-._")) && !["api", "datasets"].contains(&parts[0])
    {
        true => Ok(text.to_owned()),
        false => Err(format!("{:?} is not a repository's name. Write ORG/NAME or datasets/ORG/NAME", clip(text, 80))),
    }
}

pub fn parse_revision(text: &str) -> Result<String, String> {
    let is_valid = text.len() <= 100 && text.split('/').all(|part| is_word(part, "-._+"));
    is_valid.then(|| text.to_owned()).ok_or_else(|| format!("{:?} is no branch, tag or commit", clip(text, 80)))
}

fn is_word(text: &str, others: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || others.contains(c);
    (1..=96).contains(&text.len()) && !text.starts_with('.') && text.chars().all(is_allowed)
}

pub fn is_commit(text: &str) -> bool {
    text.len() == 40 && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

/// Whether it stays inside the folder that a client saves it in.
pub fn is_path(text: &str) -> bool {
    text.len() <= 1024
        && !text.contains(|c: char| c.is_control() || c == '\\')
        && text.split('/').all(|part| !matches!(part, "" | "." | ".."))
}

/// In lower case.
pub fn ending(path: &str) -> String {
    path.rsplit_once('.').map(|(_, ending)| ending.to_ascii_lowercase()).unwrap_or_default()
}

pub fn is_weights(path: &str) -> bool {
    WEIGHTS.contains(&ending(path).as_str())
}

pub fn revisions(artifact: &Artifact) -> impl Iterator<Item = &str> {
    artifact.meta.get(REVISIONS).unwrap_or_default().split_whitespace()
}
