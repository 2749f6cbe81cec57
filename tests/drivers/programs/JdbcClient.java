import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.net.URI;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Stream;

public class JdbcClient {
  static final List<String> QUERIES =
      Stream.of("users", "apps", "invoices")
          .map("select id, name, amount from %s where account_id = ? order by id"::formatted)
          .toList();

  // A list of these prints as JSON.
  static List<String> rows(ResultSet result) throws SQLException {
    var rows = new ArrayList<String>();
    while (result.next()) {
      rows.add(
          "[%d, \"%s\", %s]"
              .formatted(result.getInt(1), result.getString(2), result.getBigDecimal(3)));
    }
    return rows;
  }

  static Object pipeline(Connection conn, int account) throws SQLException {
    var results = new ArrayList<Object>();
    try (PreparedStatement batch = conn.prepareStatement(String.join("; ", QUERIES))) {
      for (int i = 1; i <= QUERIES.size(); i++) batch.setInt(i, account);
      for (boolean more = batch.execute(); more; more = batch.getMoreResults()) {
        results.add(rows(batch.getResultSet()));
      }
    }
    return results;
  }

  static Object sequential(Connection conn, int account) throws SQLException {
    var results = new ArrayList<Object>();
    for (String query : QUERIES) {
      try (PreparedStatement read = conn.prepareStatement(query)) {
        read.setInt(1, account);
        results.add(rows(read.executeQuery()));
      }
    }
    return results;
  }

  static Object transaction(Connection conn, int account) throws SQLException {
    conn.setAutoCommit(false);
    Object results = pipeline(conn, account);
    conn.commit();
    conn.setAutoCommit(true);
    return results;
  }

  static Object afterWrite(Connection conn, int account) throws SQLException {
    conn.setAutoCommit(false);
    try (var write =
        conn.prepareStatement("update items set name = 'changed' where account_id = ?")) {
      write.setInt(1, account);
      write.executeUpdate();
    }
    Object results = pipeline(conn, account);
    conn.rollback();
    conn.setAutoCommit(true);
    return results;
  }

  static Object prepared(Connection conn) throws SQLException {
    try (var count =
        conn.prepareStatement(
            "select count(*) from pg_prepared_statements where statement like '%amount from%'")) {
      ResultSet result = count.executeQuery();
      result.next();
      return result.getInt(1);
    }
  }

  public static void main(String[] args) throws Exception {
    var url = new URI(args[0]);
    String[] login = url.getUserInfo().split(":", 2);
    String address = "jdbc:postgresql://" + url.getHost() + ":" + url.getPort() + url.getPath();
    var input = new BufferedReader(new InputStreamReader(System.in));
    try (Connection conn = DriverManager.getConnection(address, login[0], login[1])) {
      for (String line = input.readLine(); line != null; line = input.readLine()) {
        String[] words = line.split(" ");
        int account = Integer.parseInt(words[1]);
        System.out.println(
            switch (words[0]) {
              case "pipeline" -> pipeline(conn, account);
              case "transaction" -> transaction(conn, account);
              case "sequential" -> sequential(conn, account);
              case "after_write" -> afterWrite(conn, account);
              case "prepared" -> prepared(conn);
              default -> throw new IllegalArgumentException(words[0]);
            });
      }
    }
  }
}
