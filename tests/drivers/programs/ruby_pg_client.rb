# ruby-pg's pipeline mode, on the connection that ActiveRecord set up.
require "active_record"
require "json"

ActiveRecord::Base.establish_connection(ARGV[0])

QUERIES = %w[users apps invoices].to_h do |table|
  [table, "select id, name, amount from #{table} where account_id = $1 order by id"]
end

def pipelined(conn)
  conn.enter_pipeline_mode
  sent = yield
  conn.pipeline_sync
  rows = sent.map { conn.get_last_result.values }
  conn.get_result # the Sync
  conn.exit_pipeline_mode
  rows
end

def pipeline(conn, account)
  pipelined(conn) { QUERIES.values.each { |query| conn.send_query_params(query, [account]) } }
end

def named(conn, account)
  @named ||= QUERIES.each { |name, query| conn.prepare(name, query) }
  pipelined(conn) { QUERIES.keys.each { |name| conn.send_query_prepared(name, [account]) } }
end

def transaction(conn, account)
  conn.transaction { named(conn, account) }
end

def sequential(conn, account)
  QUERIES.values.map { |query| conn.exec_params(query, [account]).values }
end

def after_write(conn, account)
  conn.exec("begin")
  conn.exec_params("update items set name = 'changed' where account_id = $1", [account])
  pipeline(conn, account).tap { conn.exec("rollback") }
end

def prepared(conn, _account)
  conn.exec("select count(*)::int from pg_prepared_statements").getvalue(0, 0)
end

$stdout.sync = true
$stdin.each_line do |line|
  action, account = line.split
  puts JSON.generate(send(action, ActiveRecord::Base.connection.raw_connection, Integer(account)))
end
