//! `--report` and `--shutdown-report`: each report is written as soon as it is complete.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use kernel_scope::internal::problem;

use super::flags::ReportFormat;
use super::inspect::print;
use crate::Builder;
use crate::report::{Layout, Waterfall};

/// Where one report goes, and in which form.
pub(super) struct Output {
    format: ReportFormat,
    /// `None` for stdout.
    file: Option<PathBuf>,
}

impl Output {
    /// `None` if the report was not asked for.
    pub(super) fn new(format: Option<ReportFormat>, file: Option<PathBuf>) -> Option<Self> {
        Some(Self { format: format.or(file.as_deref().map(format_of))?, file })
    }

    fn write(&self, layout: Layout<'_>, json: impl Fn() -> String, trace: impl Fn() -> String) {
        let text = match (self.format, &self.file) {
            (ReportFormat::Text, None) => Waterfall::suited_to(&io::stdout(), layout).to_string(),
            (ReportFormat::Text, Some(_)) => Waterfall::plain(layout).to_string(),
            (ReportFormat::Json, _) => json(),
            (ReportFormat::Trace, _) => trace(),
            (ReportFormat::Html, _) => layout.to_html(),
        };
        let written = match &self.file {
            Some(path) => fs::write(path, text).with_context(|| cannot_write(path)),
            None => print(&text),
        };
        // A lost report is no reason to stop a service.
        if let Err(error) = written {
            problem!(target: "kernel", ERROR, "{error:#}");
        }
    }
}

fn format_of(path: &Path) -> ReportFormat {
    let name = path.to_string_lossy().to_lowercase();
    let endings = [
        (".trace.json", ReportFormat::Trace),
        (".trace", ReportFormat::Trace),
        (".json", ReportFormat::Json),
        (".html", ReportFormat::Html),
        (".htm", ReportFormat::Html),
    ];
    let known = endings.into_iter().find(|(ending, _)| name.ends_with(ending));
    known.map_or(ReportFormat::Text, |(_, format)| format)
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write the report to {}", path.display())
}

pub(super) fn attach(builder: Builder, boot: Option<Output>, shutdown: Option<Output>) -> Builder {
    if boot.is_none() && shutdown.is_none() {
        return builder;
    }
    let files: Vec<_> = boot.iter().chain(&shutdown).filter_map(|out| out.file.clone()).collect();
    // A bad path fails the boot, rather than coming to light after the run that it was to record.
    let builder = builder.companion("report files", move |_| {
        for path in &files {
            File::create(path).with_context(|| cannot_write(path))?;
        }
        if let [first, second] = &files[..] {
            let same = first.is_file() && first.canonicalize().ok() == second.canonicalize().ok();
            ensure!(!same, "both reports would be written to {}", first.display());
        }
        Ok(Box::pin(async {}))
    });
    let handle = builder.handle();
    builder.on_event(move |event| {
        let (booted, stopped) = handle.reports_completed_by(event.kind());
        if let Some((output, report)) = boot.as_ref().zip(booted) {
            output.write(report.layout(), || report.to_json(), || report.to_trace());
        }
        if let Some((output, report)) = shutdown.as_ref().zip(stopped) {
            output.write(report.layout(), || report.to_json(), || report.to_trace());
        }
    })
}
