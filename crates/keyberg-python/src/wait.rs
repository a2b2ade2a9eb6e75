//! Waits for the library without the GIL, and stops it on Ctrl-C.

use std::panic::resume_unwind;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::Thread;
use std::time::Duration;

use keyberg::{Control, Error, Job};
use pyo3::prelude::*;

use crate::errors::Result;

/// How soon a signal is noticed.
const POLL: Duration = Duration::from_millis(50);

/// Runs a job.
pub fn job<T: Send + 'static>(py: Python<'_>, job: Job<T>) -> Result<T> {
    blocking(py, move |control| job.controlled_by(control).wait())
}

/// Waits for a future. After an exception, such as that of Ctrl-C, it is as far as it got.
pub fn future<T: Send>(
    py: Python<'_>,
    mut future: impl Future<Output = keyberg::Result<T>> + Send + Unpin,
) -> Result<T> {
    struct Unpark(Thread);
    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }
    let waker = Waker::from(Arc::new(Unpark(std::thread::current())));
    loop {
        match py.detach(|| Pin::new(&mut future).poll(&mut Context::from_waker(&waker))) {
            Poll::Ready(outcome) => return Ok(outcome?),
            Poll::Pending => py.detach(|| std::thread::park_timeout(POLL)),
        }
        py.check_signals()?;
    }
}

/// Runs a blocking call.
pub fn blocking<T: Send + 'static>(
    py: Python<'_>,
    call: impl FnOnce(&Control) -> keyberg::Result<T> + Send + 'static,
) -> Result<T> {
    serving(py, |control, _| call(control), |()| Ok(()))
}

/// Runs a call on a thread of its own, and meanwhile answers its requests on this one.
///
/// After an exception, such as that of Ctrl-C, the call is cancelled and waited for, so that nothing of it goes on.
pub fn serving<T: Send + 'static, R: Send + 'static>(
    py: Python<'_>,
    call: impl FnOnce(&Control, Sender<R>) -> keyberg::Result<T> + Send + 'static,
    mut serve: impl FnMut(R) -> Result<()>,
) -> Result<T> {
    crate::fork::check()?;
    let (control, (sender, mut requests)) = (Control::default(), channel());
    let its_control = control.clone();
    // The channel closes when the call ends.
    let run = move || call(&its_control, sender.clone());
    let thread = std::thread::Builder::new().name("keyberg-call".into()).spawn(run);
    let thread = thread.map_err(|cause| Error::unavailable("cannot start a thread").because(cause))?;
    let served = serve_all(py, &mut requests, &mut serve).inspect_err(|_| control.cancel());
    drop(requests);
    let outcome = py.detach(|| thread.join()).unwrap_or_else(|panic| resume_unwind(panic));
    served?;
    Ok(outcome?)
}

fn serve_all<R: Send>(
    py: Python<'_>,
    requests: &mut Receiver<R>,
    serve: &mut impl FnMut(R) -> Result<()>,
) -> Result<()> {
    loop {
        let requests = &mut *requests;
        match py.detach(move || requests.recv_timeout(POLL)) {
            Ok(request) => serve(request)?,
            Err(RecvTimeoutError::Timeout) => py.check_signals()?,
            Err(RecvTimeoutError::Disconnected) => return Ok(()),
        }
    }
}
