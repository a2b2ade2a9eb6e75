//! A catalog database on a PostgreSQL server.

mod settings;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio_postgres::Client;
use tokio_postgres::error::{Severity, SqlState};
use tokio_postgres::types::{ToSql, Type};

use super::sql::{CREATE_TABLES, Database, Row, Statement};
use crate::storage::network::{describe, run};
use crate::{Error, ErrorKind, Result};
use settings::Settings;

const REPLY_TIMEOUT: Duration = Duration::from_secs(60);

/// What the server said, as opposed to our giving up on it.
type Reply<T> = Result<T, tokio_postgres::Error>;

pub(super) struct Postgres {
    settings: Arc<Settings>,
    /// Connections that are in no transaction. One that has failed is never put back.
    idle: Mutex<Vec<Arc<Client>>>,
}

/// A statement that can move to the network threads.
struct OwnedStatement(&'static str, Vec<String>);

impl OwnedStatement {
    fn new((sql, values): &Statement<'_>) -> Self {
        Self(sql, values.iter().map(|value| (*value).to_owned()).collect())
    }

    fn parameters(&self) -> Vec<(&(dyn ToSql + Sync), Type)> {
        self.1.iter().map(|value| (value as _, Type::VARCHAR)).collect()
    }
}

impl Postgres {
    pub(super) fn new(url: &str) -> Result<Self> {
        Ok(Self { settings: Arc::new(Settings::parse(url)?), idle: Mutex::default() })
    }

    fn call<T: Send + 'static>(&self, call: impl Future<Output = Reply<T>> + Send + 'static) -> Result<T> {
        let reply = run(async { Ok(tokio::time::timeout(REPLY_TIMEOUT, call).await) })?;
        let silent = |_| Error::unavailable(format!("the catalog {} does not answer", self.settings.name));
        reply.map_err(silent)?.map_err(|cause| {
            // Classes 28, 3D and 42 are a wrong password, a missing database and a missing privilege.
            let class = cause.code().and_then(|state| state.code().get(..2));
            let kind =
                if matches!(class, Some("28" | "3D" | "42")) { ErrorKind::Input } else { ErrorKind::Unavailable };
            Error::new(kind, format!("cannot use the catalog {}", self.settings.name)).because(describe(&cause))
        })
    }

    fn connect(&self) -> Result<Arc<Client>> {
        let (config, tls) = (self.settings.config.clone(), self.settings.tls()?);
        self.call(async move {
            let (client, connection) = config.connect(tls).await?;
            tokio::spawn(connection);
            Ok(Arc::new(client))
        })
    }

    /// Runs `step`, which commits nothing, on an idle connection or else a new one: the server may have closed it.
    fn attempt<T, F>(&self, step: impl Fn(Arc<Client>) -> F) -> Result<(Arc<Client>, T)>
    where
        T: Send + 'static,
        F: Future<Output = Reply<T>> + Send + 'static,
    {
        let on = |client: Arc<Client>| Ok((client.clone(), self.call(step(client))?));
        let idle = self.idle.lock().pop();
        idle.and_then(|client| on(client).ok()).map_or_else(|| on(self.connect()?), Ok)
    }
}

fn lacks_our_tables(error: &tokio_postgres::Error) -> bool {
    error.code() == Some(&SqlState::UNDEFINED_TABLE)
}

async fn select(client: Arc<Client>, statement: OwnedStatement) -> Reply<Vec<Row>> {
    let texts = |row: &tokio_postgres::Row| {
        let columns = row.columns().iter().enumerate();
        columns.filter_map(|(index, column)| Some((column.name().to_owned(), row.try_get(index).ok()?))).collect()
    };
    match client.query_typed(statement.0, &statement.parameters()).await {
        Err(error) if lacks_our_tables(&error) => Ok(Vec::new()),
        rows => Ok(rows?.iter().map(texts).collect()),
    }
}

/// Runs the statements in a transaction that stays open.
async fn begin(client: Arc<Client>, statements: Vec<OwnedStatement>) -> Reply<u64> {
    let execute = async || {
        // Under a stricter level, a lost race would be an error rather than no rows changed.
        client.batch_execute("BEGIN ISOLATION LEVEL READ COMMITTED").await?;
        let mut changed = 0;
        for statement in &statements {
            changed = client.execute_typed(statement.0, &statement.parameters()).await?;
        }
        Ok(changed)
    };
    match execute().await {
        Err(error) if lacks_our_tables(&error) => {
            // Two `CREATE TABLE IF NOT EXISTS` at once can fail, so first writers take turns.
            let turn = "SELECT pg_advisory_xact_lock(hashtext('iceberg_tables'))";
            client.batch_execute(&format!("ROLLBACK; BEGIN; {turn}; {CREATE_TABLES} COMMIT")).await?;
            execute().await
        }
        changed => changed,
    }
}

impl Database for Postgres {
    fn query(&self, statement: Statement<'_>) -> Result<Vec<Row>> {
        let (client, rows) = self.attempt(|client| select(client, OwnedStatement::new(&statement)))?;
        self.idle.lock().push(client);
        Ok(rows)
    }

    fn write(&self, statements: &[Statement<'_>]) -> Result<u64> {
        let (client, changed) =
            self.attempt(|client| begin(client, statements.iter().map(OwnedStatement::new).collect()))?;
        let committing = client.clone();
        let committed = self.call(async move {
            match committing.batch_execute("COMMIT").await {
                // A server that reports an error and stays connected has rolled back.
                Err(error) if error.as_db_error().and_then(|e| e.parsed_severity()) == Some(Severity::Error) => {
                    Ok(Err(Error::unavailable("the catalog refused the commit").because(describe(&error))))
                }
                result => result.map(Ok),
            }
        });
        committed
            .map_err(|cause| Error::new(ErrorKind::OutcomeUnknown, "the commit got no reply").because(cause))??;
        self.idle.lock().push(client);
        Ok(changed)
    }
}

impl fmt::Debug for Postgres {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.settings.name)
    }
}
