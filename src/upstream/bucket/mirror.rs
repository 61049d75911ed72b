//! Turns the bucket's logs back into audit folders. It vouches for nothing: they are verified like any other copy.

use std::fs::{self, File};
use std::io::Write;
use std::ops::Range;
use std::path::{Path, PathBuf};

use futures_util::{StreamExt, TryStreamExt, stream};

use super::Bucket;
use super::shipper::{LOGS, PIECE_SIZE};
use crate::audit::Folder;
use crate::config::Fleet;
use crate::error::{AtPath, Error, Result};
use crate::store::require_free_space;

const AT_ONCE: usize = 16;
const SNAPSHOT_LIMIT: usize = 1 << 30;
/// The bucket decides how much comes, so it must not be able to fill the disk.
const SPACE_LEFT: u64 = 64 << 20;

/// The records of one object that no earlier one had.
struct Piece {
    name: String,
    skip: u64,
    take: u64,
}

impl Bucket {
    /// Copies the logs of `only` those replicas, or of all, to `out/REPLICA/LOG`, and gives the folders.
    pub async fn mirror(&self, only: &[String], out: &Path) -> Result<Vec<PathBuf>> {
        let mut copies = Vec::new();
        let replicas = self.plain_folders(LOGS).await?;
        if let Some(unknown) = only.iter().find(|name| !replicas.contains(name)) {
            let (url, known) = (self.url(), replicas.join(", "));
            return Err(Error::failed(format!("{url} has no log of a replica {unknown}. It has those of: {known}")));
        }
        for replica in replicas.iter().filter(|name| only.is_empty() || only.contains(name)) {
            for log in self.plain_folders(&format!("{LOGS}/{replica}")).await? {
                let copy = Folder::at(out.join(replica).join(&log));
                if self.copy_log(&format!("{LOGS}/{replica}/{log}"), &copy).await? {
                    copies.push(copy.path);
                }
            }
        }
        if copies.is_empty() {
            return Err(Error::failed(format!("{} holds no log. Check `bucket` under [fleet]", self.url())));
        }
        Ok(copies)
    }

    /// Only names that are safe as part of a path.
    async fn plain_folders(&self, folder: &str) -> Result<Vec<String>> {
        let mut names = self.folders(folder).await?;
        names.retain(|name| Fleet::parse_replica(name).is_ok());
        names.sort();
        Ok(names)
    }

    /// The checkpoint comes first, so that the listings have all that it covers. Nothing past it is taken.
    async fn copy_log(&self, home: &str, copy: &Folder) -> Result<bool> {
        let Some(checkpoint) = self.checkpoint(home).await? else {
            tracing::warn!("{}/{home} is left out: its checkpoint is damaged, deleted or yet to come", self.url());
            return Ok(false);
        };
        let folder = copy.path.join("policies");
        fs::create_dir_all(&folder).at("create", &folder)?;
        for policy in self.policies(home).await? {
            self.copy_policy(&format!("{home}/policies/{policy}.json"), &copy.policy_path(policy)).await?;
        }
        let names = self.list(&format!("{home}/records"), None).await?.into_iter().map(|object| object.name);
        let (pieces, reached) = plan(names, checkpoint.size);
        if reached < checkpoint.size {
            tracing::warn!("{}/{home} lacks record {reached}, so it is read only up to there", self.url());
        }
        self.copy_records(home, pieces, &copy.segment_path(0)).await?;
        fs::write(copy.checkpoint_path(), checkpoint.text).at("write", &copy.checkpoint_path())?;
        Ok(true)
    }

    /// Of one that is over the limit it takes only a start, which passes no check.
    async fn copy_policy(&self, key: &str, path: &Path) -> Result<()> {
        let (mut file, mut size) = (File::create(path).at("write", path)?, 0);
        let Some(mut chunks) = self.stream(key).await? else { return Ok(()) };
        while size <= SNAPSHOT_LIMIT
            && let Some(chunk) = chunks.try_next().await?
        {
            require_free_space(path, SPACE_LEFT)?;
            file.write_all(&chunk).at("write", path)?;
            size += chunk.len();
        }
        Ok(())
    }

    async fn copy_records(&self, home: &str, pieces: Vec<Piece>, path: &Path) -> Result<()> {
        let mut segment = File::create(path).at("write", path)?;
        let download = |piece: Piece| async move {
            let lines = self.get(&format!("{home}/records/{}", piece.name), 2 * PIECE_SIZE).await?;
            Result::<_>::Ok((piece, lines.unwrap_or_default()))
        };
        let mut downloads = stream::iter(pieces).map(download).buffered(AT_ONCE);
        while let Some((Piece { skip, take, .. }, lines)) = downloads.try_next().await? {
            let lines = lines.split_inclusive(|byte| *byte == b'\n').skip(skip as usize).take(take as usize);
            require_free_space(path, SPACE_LEFT)?;
            segment.write_all(&lines.collect::<Vec<_>>().concat()).at("write", path)?;
        }
        Ok(())
    }
}

/// Pieces overlap where a replica died between one and its checkpoint. Also gives how far they reach with no gap.
fn plan(sorted_names: impl Iterator<Item = String>, size: u64) -> (Vec<Piece>, u64) {
    let (mut pieces, mut reached) = (Vec::new(), 0);
    for name in sorted_names {
        if let Some(seqs) = seqs_of(&name).filter(|seqs| seqs.contains(&reached) && reached < size) {
            let end = seqs.end.min(size);
            pieces.push(Piece { name, skip: reached - seqs.start, take: end - reached });
            reached = end;
        }
    }
    (pieces, reached)
}

fn seqs_of(name: &str) -> Option<Range<u64>> {
    let (first, end) = name.strip_suffix(".jsonl")?.split_once('-')?;
    Some(first.parse().ok()?..end.parse().ok()?)
}
