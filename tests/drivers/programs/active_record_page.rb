# An ordinary ActiveRecord application. Nothing in it knows about pgfan.
require "active_record"
require "json"

ActiveRecord::Base.establish_connection(ARGV[0])

class Account < ActiveRecord::Base; end
class Item < ActiveRecord::Base; end
class User < ActiveRecord::Base; end
class App < ActiveRecord::Base; end
class Invoice < ActiveRecord::Base; end

def page(account)
  users = User.where(account_id: account).order(:id).to_a
  apps = App.where(account_id: account).order(:id).to_a
  invoices = Invoice.where(account_id: account).order(:id).to_a
  [users, apps, invoices]
end

def page_with_lookup(account)
  users = User.where(account_id: account).order(:id).to_a
  owner = Account.find(account)
  apps = App.where(account_id: account).order(:id).to_a
  invoices = Invoice.where(account_id: account).order(:id).to_a
  [users, [owner], apps, invoices]
end

def after_write(account)
  records = nil
  Item.transaction do
    Item.where(account_id: account).update_all(name: "changed")
    records = page(account)
    raise ActiveRecord::Rollback
  end
  records
end

$stdout.sync = true
$stdin.each_line do |line|
  action, account = line.split
  # As in Rails, a request checks a connection out of the pool, which pings it.
  relations = ActiveRecord::Base.connection_pool.with_connection { send(action, Integer(account)) }
  puts JSON.generate(relations.map { |records| records.map(&:attributes) })
end
