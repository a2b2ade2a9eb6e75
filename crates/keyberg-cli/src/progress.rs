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
        let shown = Mutex::new("");
        let is_new = move |phase| shown.lock().is_ok_and(|mut shown| std::mem::replace(&mut *shown, phase) != phase);
        Control::observed(move |progress| {
            if is_new(progress.phase) {
                let template = match progress.total {
                    Some(_) => "{msg:>10} [{bar:30}] {human_pos}/{human_len} rows, {elapsed}",
                    None => "{msg:>10} {spinner} {human_pos} rows, {elapsed}",
                };
                let style = ProgressStyle::with_template(template).unwrap_or(ProgressStyle::default_bar());
                bar.set_style(style.progress_chars("=> "));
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
