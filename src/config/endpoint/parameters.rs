//! The parameters that rowcall knows of but does not act on. Those that it honours are in `reading`.

use super::url::ServerKind;
use crate::model::did_you_mean;

/// For the hint at a typo.
const HONOURED_BY_BOTH: &str = "host port dbname user password connect_timeout target_session_attrs ssl";
const HONOURED_BY_POSTGRES: &str = "hostaddr passfile service options application_name currentSchema targetServerType
    load_balance_hosts sslmode sslrootcert sslcrl sslcert sslkey sslsni sslnegotiation sslfactory channel_binding
    ssl_min_protocol_version ssl_max_protocol_version pgbouncer";
const HONOURED_BY_MYSQL: &str = "socket ssl-mode ssl-ca ssl-cert ssl-key useSSL requireSSL verifyServerCertificate
    trustServerCertificate enabledTLSProtocols allowCleartextPasswords";

/// They tune another client's pool, buffers, types or logging, or ask for what rowcall does anyway: it
/// speaks UTF-8, keeps connections alive, reconnects, and leaves times in the server's zone.
const IRRELEVANT: &str = "
    keepalives keepalives_idle keepalives_interval keepalives_count tcp_user_timeout tcpKeepAlive tcpNoDelay
    client_encoding characterEncoding characterSetResults charset encoding useUnicode collation connectionCollation
    allowEncodingChanges sslcompression krbsrvname gsslib gssdelegation min_protocol_version max_protocol_version
    protocolVersion assumeMinServerVersion stringtype prepareThreshold preparedStatementCacheQueries
    preparedStatementCacheSizeMiB preferQueryMode binaryTransfer binaryTransferEnable binaryTransferDisable
    defaultRowFetchSize adaptiveFetch maxResultBuffer reWriteBatchedInserts autosave cleanupSavepoints readOnlyMode
    escapeSyntaxCallMode unknownLength logServerErrorDetail logUnclosedConnections loggerLevel loggerFile logLevel
    socketTimeout cancelSignalTimeout sslResponseTimeout hostRecheckSeconds sendBufferSize receiveBufferSize
    disableColumnSanitiser databaseMetadataCacheFields databaseMetadataCacheFieldsMiB quoteReturningIdentifiers
    serverTimezone connectionTimeZone timezone preserveInstants useLegacyDatetimeCode useTimezone
    useJDBCCompliantTimezoneShift zeroDateTimeBehavior tinyInt1isBit yearIsDateType transformedBitIsBoolean
    jdbcCompliantTruncation sendFractionalSeconds noDatetimeStringSync allowPublicKeyRetrieval get-server-public-key
    autoReconnect autoReconnectForPools reconnect failOverReadOnly maxReconnects initialTimeout retriesAllDown
    allowMultiQueries multiStatements multipleStatements rewriteBatchedStatements useBulkStmts cachePrepStmts
    prepStmtCacheSize prepStmtCacheSqlLimit useServerPrepStmts cacheCallableStmts cacheResultSetMetadata
    cacheServerConfiguration elideSetAutoCommits maintainTimeStats useLocalSessionState useLocalTransactionState
    alwaysSendSetIsolation useCursorFetch defaultFetchSize useCompression compress useAffectedRows clientFoundRows
    useInformationSchema nullCatalogMeansCurrent nullDatabaseMeansCurrent nullNamePatternMatchesAll databaseTerm
    useOldAliasMetadataBehavior allowLoadLocalInfile allowLocalInfile allowUrlInLocalInfile autoDeserialize
    maxAllowedPacket netTimeoutForStreamingResults profileSQL logger logSlowQueries connectionAttributes
    permitMysqlScheme pinGlobalTxToPhysicalConnection parseTime loc interpolateParams readTimeout writeTimeout
    allowNativePasswords auth_plugin defaultAuthenticationPlugin dateStrings supportBigNumbers bigNumberStrings
    pool pool_size pool_timeout pool_max_conns pool_min_conns connection_limit max_idle_connection_lifetime
    max_connection_lifetime checkout_timeout reaping_frequency conn_max_age prepared_statements statement_cache_size
    statement_cache_capacity prepared_statement_cache_size advisory_locks serverVersion uselibpqcompat supa workaround";

const KEY_STORES: &str = "rowcall reads PEM files, not key stores; export them with keytool or openssl, and name those";

/// Why a parameter cannot be had, by the beginning of its name.
const REFUSED: [(&str, &str); 12] = [
    ("sslcrldir sslcrlpath", "rowcall reads revocation lists from one file; name it in `sslcrl`"),
    ("sslpassword", "rowcall reads no encrypted key; decrypt it with `openssl pkey`"),
    ("truststore trustcertificatekeystore keystore clientcertificatekeystore sslidentity", KEY_STORES),
    ("sslcapath", "rowcall reads authorities from one file; name it in `ssl-ca`"),
    (
        "sslcipher enabledsslciphersuites tlsciphersuites",
        "rowcall offers only modern ciphers, and they cannot be chosen",
    ),
    (
        "requireauth",
        "rowcall cannot restrict the authentication methods; to require SCRAM, use `channel_binding=require`",
    ),
    ("requirepeer", "rowcall cannot check who owns a socket"),
    ("replication", "rowcall chooses the kind of connection itself"),
    (
        "socketfactory cloudsqlinstance sslfactoryarg sslhostnameverifier authenticationplugin wrapperplugins credentialtype",
        "it needs a Java class; connect through the provider's proxy, or give the driver's `classpath`",
    ),
    (
        "sessionvariables initsql initcommand forceconnectiontimezonetosession",
        "rowcall sets up its sessions itself, and leaves them in the server's time zone",
    ),
    ("createdatabaseifnotexist", "rowcall creates no database"),
    ("serverrsapublickeyfile serverpublickeypath", "rowcall cannot pin the server's RSA key; use `ssl-mode=VERIFY_CA`"),
];

/// Clients differ in how they join and capitalise words.
pub fn plain(text: &str) -> String {
    text.trim().to_ascii_lowercase().replace(['-', '_'], "")
}

/// An error unless `name` makes no difference here.
pub fn pass_over(name: &str, product: ServerKind) -> Result<(), String> {
    let wanted = plain(name);
    if IRRELEVANT.split_whitespace().any(|known| plain(known) == wanted) {
        return Ok(());
    }
    if let Some((_, why)) = REFUSED.iter().find(|(starts, _)| starts.split(' ').any(|start| wanted.starts_with(start)))
    {
        return Err(format!("is not supported: {why}"));
    }
    let own = if product == ServerKind::Postgres { HONOURED_BY_POSTGRES } else { HONOURED_BY_MYSQL };
    let known = [own, HONOURED_BY_BOTH, IRRELEVANT].into_iter().flat_map(str::split_whitespace);
    Err(match did_you_mean(name, known) {
        hint if hint.is_empty() => "is not supported; remove it, or see docs/connecting.md for those that are".into(),
        hint => format!("is not supported{hint}"),
    })
}
