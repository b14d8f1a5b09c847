//! What a seed decides before any table: the source, the destination, and what kind of steps follow.

use fastrand::Rng;

use crate::rig::Engine;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Temper {
    /// Writes, kills and harmless DDL. They must cause no mend and no gap.
    Ordinary,
    /// Also steps that change rows with no row event, but leave a sign. No timer starts an audit.
    Suspect,
    /// Also steps that leave no sign. Only a timed audit can find those, so the destination is a copy.
    Signless,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Source {
    /// One trigger, with a list of the tables.
    Log,
    /// One trigger, with `table = *`.
    LogOfSchema,
    /// A trigger for each table.
    Shadow,
    /// The same.
    Compare,
}

/// A safeguard to switch off, to show that the test then fails.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Sabotage {
    None,
    NoAudit,
    NoSuspects,
}

#[derive(Debug, Clone, Copy)]
pub struct Setup {
    pub seed: u64,
    pub engine: Engine,
    pub temper: Temper,
    pub source: Source,
    /// None for a script, a cache or files.
    pub copy: Option<Engine>,
    pub has_cache: bool,
    pub has_files: bool,
    /// `on-drift = repair`. Without it no step removes what `install` made, as only `install` puts that back.
    pub reinstalls: bool,
    pub sends_truncates: bool,
    pub max_rows: usize,
    /// Whether each trigger is a capture, and a follower of it sends.
    pub is_followed: bool,
    pub sabotage: Sabotage,
}

pub fn pick<T: Copy>(random: &mut Rng, among: &[T]) -> T {
    among[random.usize(..among.len())]
}

impl Setup {
    pub fn draw(engine: Engine, seed: u64, sabotage: Sabotage) -> Self {
        let random = &mut Rng::with_seed(seed).fork();
        // In turn, so that any few seeds in a row have each.
        let temper = [Temper::Signless, Temper::Suspect, Temper::Ordinary, Temper::Suspect][seed as usize % 4];
        let source = pick(random, &[Source::Log, Source::Log, Source::LogOfSchema, Source::Shadow, Source::Shadow]);
        let copy = pick(random, &[Engine::Sqlite, Engine::Postgres, Engine::Mysql, engine]);
        let is_script = random.u8(..3) == 0 && temper != Temper::Signless;
        Self {
            seed,
            engine,
            temper,
            source: if engine == Engine::Sqlite { Source::Shadow } else { source },
            copy: (!is_script).then_some(copy),
            has_cache: false,
            has_files: false,
            reinstalls: random.u8(..3) == 0,
            sends_truncates: random.bool(),
            max_rows: pick(random, &[3, 10, 1000, 1000]),
            is_followed: seed % 3 == 2,
            sabotage,
        }
    }

    pub fn is_log(&self) -> bool {
        matches!(self.source, Source::Log | Source::LogOfSchema)
    }

    /// The triggers' names, each with its `table`.
    pub fn triggers(&self, tables: &[&str]) -> Vec<(String, String)> {
        match self.source {
            Source::Log => vec![("all".into(), tables.join(", "))],
            Source::LogOfSchema => vec![("all".into(), "*".into())],
            Source::Shadow | Source::Compare => {
                tables.iter().map(|table| (table.to_string(), table.to_string())).collect()
            }
        }
    }

    /// The name of the trigger that sends what `trigger` reads.
    pub fn sender_for(&self, trigger: &str) -> String {
        if self.is_followed { format!("{trigger}_follower") } else { trigger.into() }
    }

    /// The lines of one trigger, and of its follower. All other keys keep their defaults.
    pub fn properties_of(&self, trigger: &str, table: &str) -> String {
        let lines = |name: &str, settings: &[&str]| {
            String::from_iter(settings.iter().map(|setting| format!("trigger.{name}.{setting}\n")))
        };
        let max_rows = format!("max-rows = {}", self.max_rows);
        let pace = ["interval = 0.1", "retry-max-delay = 0.2", &max_rows];
        let source = match self.source {
            Source::Log | Source::LogOfSchema => "source = log",
            Source::Shadow => "source = shadow",
            Source::Compare => "source = compare",
        };
        let mut properties =
            lines(trigger, &["connection = db", source, &format!("table = {table}")]) + &lines(trigger, &pace);
        let sender = self.sender_for(trigger);
        if self.reinstalls {
            properties += &lines(trigger, &["on-drift = repair"]);
        }
        if self.is_followed {
            properties += &lines(trigger, &["keep = 0"]);
            properties += &(lines(&sender, &[&format!("from = {trigger}")]) + &lines(&sender, &pace));
        }
        properties + &lines(&sender, &self.settings_of_sending())
    }

    fn settings_of_sending(&self) -> Vec<&'static str> {
        let mut settings = Vec::new();
        if self.has_cache {
            settings.push("cache.key = {{ table }}:{{ row.n }}");
        } else if self.has_files {
            settings.push("files.max-wait = 0.2");
        } else if self.copy.is_none() {
            settings.extend(["script = script.sh", "format = json"]);
            settings.push(match self.is_log() && self.sends_truncates {
                true => "events = insert, update, delete, truncate",
                false => "events = insert, update, delete",
            });
        } else {
            settings.push("copy.connection = far");
            if self.sabotage == Sabotage::NoAudit {
                settings.push("copy.audit = off");
            } else if self.temper == Temper::Signless {
                settings.push("copy.audit = 1s");
            }
        }
        settings
    }
}
