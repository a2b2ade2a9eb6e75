//! Writes an object in the background: with one request if it is small, and otherwise in parts.

use std::collections::VecDeque;

use bytes::Bytes;
use futures::channel::oneshot;
use object_store::{MultipartUpload, ObjectStoreExt, PutPayload};
use tokio::sync::{Semaphore, SemaphorePermit};

use super::Target;
use crate::storage::network::{run, start};
use crate::storage::{Pending, Sink};
use crate::{Error, Result};

const PART: usize = 8 << 20;
const MAX_SINGLE_REQUEST: usize = 2 * PART;
/// A request counts as at least this much, which also bounds the number of sockets.
const UNIT: usize = 1 << 20;

/// Upload bytes in flight in this process, in units.
static IN_FLIGHT: Semaphore = Semaphore::const_new(96);

/// Blocks the writer until the network has room for `payload`.
fn room_for(payload: &PutPayload) -> Option<SemaphorePermit<'static>> {
    let units = payload.content_length().div_ceil(UNIT).max(1);
    futures::executor::block_on(IN_FLIGHT.acquire_many(units as u32)).ok()
}

pub(super) struct Upload {
    target: Target,
    unsent: VecDeque<Bytes>,
    unsent_length: usize,
    parts: Option<Parts>,
}

impl Upload {
    pub(super) fn new(target: Target) -> Self {
        Self { target, unsent: VecDeque::new(), unsent_length: 0, parts: None }
    }

    /// Takes the next `length` unsent bytes.
    fn take(&mut self, length: usize) -> PutPayload {
        self.unsent_length -= length;
        let (mut chunks, mut missing) = (Vec::new(), length);
        while let Some(mut chunk) = self.unsent.pop_front() {
            if chunk.len() > missing {
                chunks.push(chunk.split_to(missing));
                self.unsent.push_front(chunk);
                break;
            }
            missing -= chunk.len();
            chunks.push(chunk);
        }
        chunks.into_iter().filter(|chunk| !chunk.is_empty()).collect()
    }
}

impl Sink for Upload {
    fn write(&mut self, bytes: Bytes) -> Result<()> {
        self.unsent_length += bytes.len();
        self.unsent.push_back(bytes);
        let mut parts = match self.parts.take() {
            Some(parts) => parts,
            None if self.unsent_length > MAX_SINGLE_REQUEST => Parts::begin(self.target.clone())?,
            None => return Ok(()),
        };
        // Some stores need all parts but the last to be of one length.
        while self.unsent_length > PART {
            parts.send(self.take(PART));
        }
        self.parts = Some(parts);
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> Result<Pending> {
        let rest = self.take(self.unsent_length);
        let Self { target, parts, .. } = *self;
        if let Some(mut parts) = parts {
            parts.send(rest);
            return Ok(parts.complete());
        }
        let room = room_for(&rest);
        Ok(Pending::new(start(async move {
            let _room = room;
            target.store.put(&target.path, rest).await.map(drop).map_err(target.failed("write"))
        })))
    }
}

/// A multipart upload. Dropping it aborts it, since a store charges for parts that nobody can see.
struct Parts {
    target: Target,
    upload: Option<Box<dyn MultipartUpload>>,
    sent: Vec<oneshot::Receiver<object_store::Result<()>>>,
}

impl Parts {
    fn begin(target: Target) -> Result<Self> {
        run(async move {
            let upload = target.store.put_multipart(&target.path).await.map_err(target.failed("write"))?;
            Ok(Self { target, upload: Some(upload), sent: Vec::new() })
        })
    }

    fn send(&mut self, payload: PutPayload) {
        let Some(upload) = &mut self.upload else { return };
        let room = room_for(&payload);
        let (part, (sender, receiver)) = (upload.put_part(payload), oneshot::channel());
        self.sent.push(receiver);
        drop(start(async move {
            let _room = room;
            Ok(sender.send(part.await).is_ok())
        }));
    }

    fn complete(mut self) -> Pending {
        let Some(mut upload) = self.upload.take() else { return Pending::default() };
        let (target, sent) = (self.target.clone(), std::mem::take(&mut self.sent));
        Pending::new(start(async move {
            let completed = async {
                for part in futures::future::join_all(sent).await {
                    part.map_err(|_| Error::unavailable("an upload was abandoned"))?.map_err(target.failed("write"))?;
                }
                upload.complete().await.map(drop).map_err(target.failed("write"))
            };
            let result = completed.await;
            if result.is_err() {
                _ = upload.abort().await;
            }
            result
        }))
    }
}

impl Drop for Parts {
    fn drop(&mut self) {
        let Some(mut upload) = self.upload.take() else { return };
        let sent = std::mem::take(&mut self.sent);
        // Waits, because the process may be about to exit. A part that landed after the abort would stay.
        _ = run(async move {
            futures::future::join_all(sent).await;
            Ok(upload.abort().await.is_ok())
        });
    }
}
