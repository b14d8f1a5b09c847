import java.io.IOException;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.lang.reflect.Proxy;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.sql.*;
import java.time.LocalDate;
import java.time.LocalTime;
import java.util.*;
import java.util.logging.Logger;

/**
 * A JDBC driver round H2 that behaves as the vendors document theirs to, for engines that the tests cannot start.
 *
 * <p>Its URL is {@code jdbc:mimic:VENDOR[,OPTION…]:h2:…}. The vendors are sqlserver, oracle, db2 and access. Options:
 *
 * <ul>
 *   <li>{@code error=NUMBER/SQLSTATE}: every DELETE fails so, as if by a user's trigger.
 *   <li>{@code unindexed}: the call that lists indexes fails.
 *   <li>{@code log=FILE}: takes each sign-in and statement, and pretends that locked rows can be skipped.
 * </ul>
 */
public final class Mimic implements Driver {
    private static final String PREFIX = "jdbc:mimic:";

    @Override
    public Connection connect(String url, Properties login) throws SQLException {
        if (!acceptsURL(url)) {
            return null;
        }
        String[] parts = url.substring(PREFIX.length()).split(":", 2);
        return new Vendor(parts[0].split(",")).connect("jdbc:" + parts[1], login);
    }

    @Override
    public boolean acceptsURL(String url) {
        return url.startsWith(PREFIX);
    }

    @Override
    public DriverPropertyInfo[] getPropertyInfo(String url, Properties login) {
        return new DriverPropertyInfo[0];
    }

    @Override
    public int getMajorVersion() {
        return 1;
    }

    @Override
    public int getMinorVersion() {
        return 0;
    }

    @Override
    public boolean jdbcCompliant() {
        return false;
    }

    @Override
    public Logger getParentLogger() {
        return Logger.getGlobal();
    }

    /** A call on a wrapped object. */
    private record Call(Object target, Method method, Object[] arguments) {
        Object proceed() throws Throwable {
            try {
                return method.invoke(target, arguments);
            } catch (InvocationTargetException thrown) {
                throw thrown.getCause();
            }
        }

        String name() {
            return method.getName();
        }
    }

    private interface Behaviour {
        Object of(Call call) throws Throwable;
    }

    private static <T> T wrap(Class<T> kind, Object target, Behaviour behaviour) {
        return kind.cast(Proxy.newProxyInstance(
                Mimic.class.getClassLoader(),
                new Class<?>[] {kind},
                (proxy, method, arguments) -> behaviour.of(new Call(target, method, arguments))));
    }

    private static final class Vendor {
        private final String name;
        private final Map<String, String> options = new HashMap<>();

        Vendor(String[] words) {
            name = words[0];
            for (String word : words) {
                String[] pair = word.split("=", 2);
                options.put(pair[0], pair[pair.length - 1]);
            }
        }

        boolean is(String vendor) {
            return name.equals(vendor);
        }

        Connection connect(String url, Properties login) throws SQLException {
            log("-- sign-in");
            try {
                return wrap(Connection.class, new org.h2.Driver().connect(url, login), this::connection);
            } catch (SQLException error) {
                throw !"28000".equals(error.getSQLState()) ? error : switch (name) {
                    case "sqlserver" -> new SQLException("Login failed for user 'SA'.", "S0001", 18456);
                    case "oracle" -> new SQLException("ORA-01017: invalid username/password", "72000", 1017);
                    default -> new SQLException("Connection authorization failure occurred.", "28000", -4214);
                };
            }
        }

        /** H2's own numbers would mean something else on SQL Server. */
        SQLException renumbered(SQLException error) {
            if (!is("sqlserver") || !(error instanceof org.h2.jdbc.JdbcException)) {
                return error;
            }
            Map<String, Integer> numbers = Map.of("HYT00", 1222, "40001", 1205, "42S02", 208, "42S22", 207, "23505", 2627);
            return new SQLException(error.getMessage(), error.getSQLState(), numbers.getOrDefault(error.getSQLState(), 0));
        }

        synchronized void log(String line) throws SQLException {
            try {
                if (options.containsKey("log")) {
                    Path file = Path.of(options.get("log"));
                    Files.writeString(file, line + "\0", StandardOpenOption.CREATE, StandardOpenOption.APPEND);
                }
            } catch (IOException error) {
                throw new SQLException(error);
            }
        }

        /** What H2 must be told for the same effect. */
        String translated(String sql) throws SQLException {
            log(sql);
            if (is("sqlserver") && sql.contains(" ORDER BY ")) {
                String order = sql.substring(sql.lastIndexOf(" ORDER BY ") + 10).toLowerCase(Locale.ROOT);
                String[] terms = order.replaceAll("\\[\\w+]\\.|[\\[\\]]| desc| asc| ", "").split(",");
                if (new HashSet<>(List.of(terms)).size() < terms.length) {
                    throw new SQLException("A column has been specified more than once in the order by list.", "S0001", 169);
                }
            }
            if (sql.matches("(?s)SELECT .* FROM (sys.triggers|ALL_TRIGGERS|SYSCAT.TRIGGERS) .*")) {
                return "SELECT 1 WHERE 1 = 0" + " AND ? = ''".repeat(sql.split("\\?", -1).length - 1);
            }
            if (options.containsKey("log")) {
                sql = sql.replaceAll("( WITH RS)? SKIP LOCKED( DATA)?", "");
            }
            return sql.replaceFirst("^SET CONTEXT_INFO .*", "SET @context = 1")
                    .replaceAll("(?i)\\bdatetimeoffset\\b", "timestamp(7) with time zone")
                    .replace(" AS time)", " AS time(7))")
                    .replace("IIF(", "CASEWHEN(");
        }

        Object connection(Call call) throws Throwable {
            switch (call.name()) {
                case "prepareStatement":
                    String sql = (String) call.arguments()[0];
                    call.arguments()[0] = translated(sql);
                    return wrap(PreparedStatement.class, call.proceed(), new Results(this, sql));
                case "createStatement":
                    return wrap(Statement.class, call.proceed(), new Results(this, null));
                case "getMetaData":
                    return wrap(DatabaseMetaData.class, call.proceed(), this::catalog);
                default:
                    return call.proceed();
            }
        }

        Object catalog(Call call) throws Throwable {
            switch (call.name()) {
                case "getDatabaseProductName":
                    return Map.of("sqlserver", "Microsoft SQL Server", "oracle", "Oracle", "db2", "DB2/LINUXX8664")
                            .getOrDefault(name, "ACCESS");
                case "getColumns":
                    return wrap(ResultSet.class, call.proceed(), this::column);
                case "getPrimaryKeys":
                    if (is("access")) {
                        throw new SQLException("Driver does not support this function", "IM001");
                    }
                    return call.proceed();
                case "getIndexInfo":
                    if (options.containsKey("unindexed")) {
                        throw new SQLException("The EXECUTE permission was denied on sp_statistics", "S0005", 229);
                    }
                    return call.proceed();
                default:
                    return call.proceed();
            }
        }

        /** A row of getColumns has its type's code at 5, its name at 6, its size at 7 and its scale at 9. */
        Object column(Call call) throws Throwable {
            if (!call.name().equals("getString") && !call.name().equals("getLong")) {
                return call.proceed();
            }
            ResultSet row = (ResultSet) call.target();
            boolean isIdentity = "YES".equals(row.getString("IS_AUTOINCREMENT"));
            Map<Integer, String> changed = switch (name + " " + row.getString(6)) {
                case "sqlserver NUMERIC" -> Map.of(6, isIdentity ? "numeric() identity" : "numeric");
                case "sqlserver CHARACTER VARYING" -> Map.of(6, "varchar");
                case "sqlserver INTEGER" -> Map.of(6, isIdentity ? "int identity" : "int");
                case "sqlserver TIMESTAMP" -> Map.of(6, "datetime2");
                case "oracle DECFLOAT" -> Map.of(5, "2", 6, "NUMBER", 7, "0", 9, "-127");
                case "oracle NUMERIC" -> Map.of(6, "NUMBER");
                case "oracle CHARACTER VARYING" -> Map.of(6, "VARCHAR2");
                case "oracle TIMESTAMP" -> row.getInt(9) == 0 ? Map.of(6, "DATE") : Map.of();
                case "oracle CHARACTER LARGE OBJECT" -> Map.of(5, "-1", 6, "LONG", 7, "0");
                case "db2 BINARY" -> Map.of(6, "CHAR () FOR BIT DATA");
                case "db2 CHARACTER VARYING" -> Map.of(6, "VARCHAR");
                default -> Map.of();
            };
            String text = changed.get(call.arguments()[0]);
            if (text == null) {
                return call.proceed();
            }
            return call.name().equals("getLong") ? (Object) Long.valueOf(text) : text;
        }

        /** Microsoft's and Oracle's drivers spell a timestamp through the JVM's zone. */
        Object row(Call call) throws Throwable {
            ResultSet row = (ResultSet) call.target();
            if (call.name().equals("getString")
                    && call.arguments()[0] instanceof Integer place
                    && row.getMetaData().getColumnType(place) == Types.TIMESTAMP) {
                return Objects.toString(row.getTimestamp(place), null);
            }
            return call.proceed();
        }
    }

    /** A statement. On SQL Server a trigger's count comes first, and its error is lost if it is not asked for. */
    private static final class Results implements Behaviour {
        private final Vendor vendor;
        private String sql;
        /** The counts and errors that are left, the current one first. */
        private Deque<Object> left;

        Results(Vendor vendor, String sql) {
            this.vendor = vendor;
            this.sql = sql;
        }

        @Override
        public Object of(Call call) throws Throwable {
            try {
                return answer(call);
            } catch (SQLException error) {
                throw vendor.renumbered(error);
            }
        }

        private Object answer(Call call) throws Throwable {
            Object[] arguments = call.arguments();
            if (call.name().startsWith("execute") && arguments != null) {
                sql = (String) arguments[0];
                arguments[0] = vendor.translated(sql);
            }
            switch (call.name()) {
                case "execute":
                    return execute(call);
                case "executeQuery", "getResultSet":
                    Object rows = call.proceed();
                    return rows == null ? null : wrap(ResultSet.class, rows, vendor::row);
                case "getUpdateCount":
                    return left == null ? call.proceed() : Objects.requireNonNullElse(left.peek(), -1);
                case "getMoreResults":
                    if (left == null) {
                        return call.proceed();
                    }
                    left.poll();
                    if (left.peek() instanceof SQLException error) {
                        throw error;
                    }
                    return false;
                case "setObject":
                    if (vendor.is("sqlserver") && arguments[1] instanceof LocalTime time) {
                        arguments[1] = time.withNano(time.getNano() / 10_000_000 * 10_000_000).atDate(LocalDate.of(1970, 1, 1));
                    }
                    return call.proceed();
                default:
                    return call.proceed();
            }
        }

        private Object execute(Call call) throws Throwable {
            left = null;
            SQLException refusal = null;
            if (sql.startsWith("DELETE") && vendor.options.containsKey("error")) {
                String[] parts = vendor.options.get("error").split("/");
                refusal = new SQLException("refused by a trigger", parts[1], Integer.parseInt(parts[0]));
            }
            if (vendor.is("sqlserver") && sql.matches("(?s)(UPDATE|DELETE) .*")) {
                if (refusal == null) {
                    call.proceed();
                }
                Object own = refusal != null ? refusal : ((Statement) call.target()).getUpdateCount();
                left = new ArrayDeque<>(List.of(0, own));
                return false;
            }
            if (refusal != null) {
                throw refusal;
            }
            return call.proceed();
        }
    }
}
