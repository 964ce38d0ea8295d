//! The results of saved tests as JUnit XML.

use std::{path::Path, time::Duration};

use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use crate::cli::{outcome::Result, private_file::PrivateFile};

const NAME: &str = "agent-steps";

pub struct Junit(TestSuite);

impl Junit {
    pub fn new() -> Self {
        Self(TestSuite::new(NAME))
    }

    /// `problem` is how the test went wrong, if it did. `report` is all that was printed under it.
    pub fn add(&mut self, name: &str, time: Duration, problem: Option<NonSuccessKind>, report: &str) {
        let report = report.replace(['\u{fffe}', '\u{ffff}'], "");
        let mut status = problem.map_or_else(TestCaseStatus::success, TestCaseStatus::non_success);
        status.set_message(report.lines().next().unwrap_or_default()).set_description(&*report);
        let mut case = TestCase::new(name, status);
        case.set_classname(NAME).set_time(time);
        if problem.is_none() && !report.is_empty() {
            case.set_system_out(report);
        }
        self.0.add_test_case(case);
    }

    pub fn write(&self, path: &Path) -> Result<()> {
        if let Some(folder) = path.parent() {
            std::fs::create_dir_all(folder).map_err(|error| format!("cannot write {}: {error}", path.display()))?;
        }
        let mut report = Report::new(NAME);
        report.add_test_suite(self.0.clone());
        let mut file = PrivateFile::create(path)?;
        report.serialize(file.writer())?;
        Ok(file.finish()?)
    }
}
