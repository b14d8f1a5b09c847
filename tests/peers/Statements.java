import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Statement;
import java.util.Arrays;
import java.util.StringJoiner;

/** Runs statements on a JDBC URL in one transaction, and prints their rows: java Statements.java URL STATEMENT… */
public final class Statements {
    private Statements() {}

    public static void main(String[] arguments) throws SQLException {
        try (Connection connection = DriverManager.getConnection(arguments[0]);
                Statement statement = connection.createStatement()) {
            connection.setAutoCommit(false);
            for (String text : Arrays.copyOfRange(arguments, 1, arguments.length)) {
                if (statement.execute(text)) {
                    print(statement.getResultSet());
                }
            }
            connection.commit();
        }
    }

    private static void print(ResultSet rows) throws SQLException {
        while (rows.next()) {
            StringJoiner line = new StringJoiner("|");
            for (int place = 1; place <= rows.getMetaData().getColumnCount(); place++) {
                line.add(rows.getString(place));
            }
            System.out.println(line);
        }
    }
}
