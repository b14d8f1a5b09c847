//! The user's own SELECT, and their own statements after it.

mod acknowledge;
mod template;

use async_trait::async_trait;

pub use acknowledge::QueryAckPlan;

use super::roles::Diagnose;
use super::selection::Projection;
use super::{Backlog, BatchBuilder, BatchReader, Diagnosis, ReadQuery, SkippedRows, Source, SourceContext};
use crate::config::{DeliveryGuarantee, QuerySettings};
use crate::db::lexer::Token;
use crate::db::{Column, Select, Session, Table, sql};
use crate::ledger::StoredDiagnosis;
use crate::model::{
    Change, ChangeIdentity, ChangeRef, Error, ErrorContext, Finding, Identifier, Key, Progress, Result, Row,
    SourceCapabilities, StillInSource, Value, digest,
};
use crate::spool::RowLayout;
use template::SqlTemplate;

pub struct QuerySource {
    context: SourceContext,
    settings: QuerySettings,
    /// The result's columns as last seen, so that an idle poll need not ask for them.
    known: std::sync::Mutex<Option<Table>>,
}

struct QueryReader<'a> {
    source: &'a QuerySource,
    result: Table,
    key: Vec<Column>,
    rules: SourceCapabilities,
    terms: QueryAckPlan,
}

impl QuerySource {
    pub fn new(context: SourceContext, settings: &QuerySettings) -> Self {
        Self { context, settings: settings.clone(), known: Default::default() }
    }

    async fn rows(&self, session: &mut Session) -> Result<QueryReader<'_>> {
        let settings = &self.settings;
        let statements = session.dialect().lexis().statements(&settings.sql);
        let [tokens] = statements.as_slice() else { return Err(Error::setup("`query.sql` must be one SELECT")) };
        let result = session
            .describe_query(&tokens.iter().map(|token| token.text()).collect::<String>())
            .await
            .doing(|| "reading `query.sql`".into())?;
        result.require_supported()?;
        let mut parameters = Vec::new();
        let mut template = |key: &str, text: &str| {
            SqlTemplate::parse(text, &result, &mut parameters).doing(|| format!("reading `{key}`"))
        };
        let after = template("query.after", &settings.after)?;
        let on_failure = settings.on_failure.as_ref().map(|text| template("query.on-failure", text)).transpose()?;
        let key = result.columns_named(settings.key_columns.as_deref().unwrap_or_default())?;
        let mut rules = self.context.rules(&key)?;
        // `query.on-failure` may count tries in the row itself, which makes it no new change.
        if on_failure.is_some() || self.context.trigger.delivery == DeliveryGuarantee::AtMostOnce {
            rules.identity = ChangeIdentity::KeyAlone;
        }
        (rules.can_set_aside, rules.may_pass) =
            (rules.has_key && settings.independent, rules.has_key && settings.independent);
        if !settings.independent {
            rules.progress = Progress::Offset;
        }
        Ok(QueryReader {
            rules,
            source: self,
            result,
            key,
            terms: QueryAckPlan { after, on_failure, parameters, isolation: settings.isolation },
        })
    }
}

impl QueryReader<'_> {
    /// Says so if the query's own limit is taken up by rows that are set aside.
    async fn stalled(&self, session: &mut Session) -> Result<Option<Finding>> {
        let QuerySource { context, settings, .. } = self.source;
        let Some(limit) = own_limit(&self.result, &settings.sql).filter(|_| settings.independent) else {
            return Ok(None);
        };
        let mut skip = SkippedRows::new(ChangeIdentity::KeyAlone);
        super::fill::skip_set_aside(self.source, StillInSource::All, 0, &mut skip).await?;
        if skip.len() < limit.max(1) {
            return Ok(None);
        }
        let keys = session.keys(&Select::new(&self.result, &self.key, sql!("1 = 1")).limit(skip.len() + 1)).await?;
        Ok((keys.len() >= limit.max(1) && keys.iter().all(|key| skip.covers(&ChangeRef::new(key.clone(), context.trigger.events[0], 0)))).then(|| {
            Finding::error(format!(
                "all {} rows that `query.sql` returns are parked or failing, so the rows behind its limit are never reached; remove the limit from the query (`max-rows` already limits a firing), or fix the rows and run `rowcall requeue {}`",
                keys.len(),
                context.trigger.name
            ))
        }))
    }
}

/// The least limit on rows that `query` has, or 0 for one that is no plain number.
fn own_limit(result: &Table, query: &str) -> Option<usize> {
    let mut tokens = result.dialect.lexis().tokens(query);
    tokens.retain(|token| matches!(token, Token::Word(_)));
    let is_limit = |token: &Token| ["LIMIT", "TOP", "FIRST", "NEXT", "ROWNUM"].iter().any(|word| token.is_word(word));
    let after_nulls = |place: usize| place > 0 && tokens[place - 1].is_word("NULLS");
    let limits = (0..tokens.len()).filter(|place| is_limit(&tokens[*place]) && !after_nulls(*place));
    limits.map(|place| tokens.get(place + 1).and_then(|count| count.text().parse().ok()).unwrap_or(0)).min()
}

#[async_trait]
impl Source for QuerySource {
    fn context(&self) -> &SourceContext {
        &self.context
    }

    async fn poll(&self) -> Result<bool> {
        let session = &mut self.context.database.session().await?;
        let known = self.known.lock().expect("no panic under the lock").take();
        let result = match known {
            Some(result) => result,
            None => self.rows(session).await?.result,
        };
        let any = session.exists(&result, sql!("1 = 1"), None).await.doing(|| "running `query.sql`".into())?;
        *self.known.lock().expect("no panic under the lock") = Some(result);
        Ok(any)
    }

    async fn open(&self) -> Result<Box<dyn BatchReader + '_>> {
        Ok(Box::new(self.rows(&mut self.context.database.session().await?).await?))
    }

    async fn backlog(&self) -> Result<Backlog> {
        let session = &mut self.context.database.session().await?;
        let result = self.rows(session).await?.result;
        Ok(Backlog {
            waiting: session.count(&result, &sql!("1 = 1")).await?,
            holds_set_aside: true,
            ..Backlog::default()
        })
    }
}

#[async_trait]
impl Diagnose for QuerySource {
    async fn diagnose(&self, _: &StoredDiagnosis) -> Result<Diagnosis> {
        let mut session = self.context.database.session().await?;
        let rows = self.rows(&mut session).await?;
        let hidden = session.dialect().hidden_rows(&mut session, &rows.result, &["SELECT"]).await?;
        Ok(Diagnosis::of(hidden.into_iter().chain(rows.stalled(&mut session).await?)))
    }

    async fn check(&self) -> Result<Vec<Finding>> {
        let session = &mut self.context.database.session().await?;
        let QueryReader { result, terms, .. } = self.rows(session).await?;
        session.exists(&result, sql!("1 = 1"), None).await.doing(|| "running `query.sql`".into())?;
        let dialect = session.dialect();
        let Some(explain) = dialect.explain() else {
            return Ok(vec![Finding::note("`query.after` cannot be tried here without running it")]);
        };
        let columns: Vec<_> = terms.parameters.iter().map(|parameter| parameter.column(dialect)).collect();
        for (key, template) in [("query.after", Some(&terms.after)), ("query.on-failure", terms.on_failure.as_ref())] {
            for statement in
                template.iter().flat_map(|template| template.fill(dialect, &columns, &vec![Value::Null; columns.len()]))
            {
                let verb = statement.text().split_whitespace().next().unwrap_or_default().to_uppercase();
                if ["INSERT", "UPDATE", "DELETE"].contains(&verb.as_str()) {
                    session.rows(sql!(explain, statement)).await.doing(|| format!("trying `{key}`"))?;
                }
            }
        }
        Ok(Vec::new())
    }
}

#[async_trait]
impl BatchReader for QueryReader<'_> {
    fn layout(&self) -> RowLayout {
        RowLayout::of(&self.result.columns)
    }

    fn terms(&self) -> super::AckPlan {
        super::AckPlan::Query(self.terms.clone())
    }

    fn table(&self) -> Option<&Table> {
        Some(&self.result)
    }

    fn key(&self) -> Vec<Column> {
        self.key.clone()
    }

    fn rules(&self) -> SourceCapabilities {
        self.rules
    }

    async fn read(&mut self, pick: &ReadQuery<'_>, sink: &mut BatchBuilder<'_>) -> Result<()> {
        let QuerySource { context, settings, .. } = self.source;
        let mut projection = Projection(self.result.columns.clone());
        let needed: Vec<_> = self.terms.parameters.iter().map(|parameter| Identifier::exact(&parameter.name)).collect();
        let key = projection.places(&self.key);
        let needed = projection.places(&self.result.columns_named(&needed)?);
        let take = |row: Row| {
            let item = ChangeRef {
                key: Key::pick(&row, &key),
                event: context.trigger.events[0],
                version: digest(&row),
                values: Key::pick(&row, &needed).0,
            };
            sink.push(Change::new(item, row))
        };
        let session = &mut context.database.session().await?;
        if settings.isolation.is_some() {
            session.begin_at(settings.isolation).await?;
        }
        let select = Select::new(&self.result, &self.result.columns, sql!("1 = 1")).limit(pick.reach());
        session
            .read(&select.sparing(context.trigger.max_row_bytes), take)
            .await
            .doing(|| "running `query.sql`".into())?;
        if settings.isolation.is_some() { session.rollback().await } else { Ok(()) }
    }
}
