//! A progress bar on standard error, if that is a terminal.

use std::io::IsTerminal;
use std::sync::Mutex;

use indicatif::{ProgressBar, ProgressStyle};
use keyberg::Control;

pub struct Bar(Option<ProgressBar>);

impl Bar {
    pub fn new() -> Self {
        Self(std::io::stderr().is_terminal().then(ProgressBar::no_length))
    }

    pub fn control(&self) -> Control {
        let Some(bar) = self.0.clone() else { return Control::default() };
        let current = Mutex::new("");
        Control::observed(move |progress| {
            if current
                .lock()
                .is_ok_and(|mut current| std::mem::replace(&mut *current, progress.phase) != progress.phase)
            {
                let template = match progress.total {
                    Some(_) => "{msg:>10} [{bar:30}] {human_pos}/{human_len} rows, {elapsed}",
                    None => "{msg:>10} {spinner} {human_pos} rows, {elapsed}",
                };
                bar.set_style(
                    ProgressStyle::with_template(template)
                        .unwrap_or(ProgressStyle::default_bar())
                        .progress_chars("=> "),
                );
                bar.set_message(progress.phase);
                bar.set_length(progress.total.unwrap_or(0));
                bar.set_position(0);
            }
            bar.inc(progress.rows);
        })
    }
}

impl Drop for Bar {
    fn drop(&mut self) {
        self.0.iter().for_each(ProgressBar::finish_and_clear);
    }
}
