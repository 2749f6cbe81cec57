"""An ordinary Django application. Nothing in it knows about pgfan."""

import sys
from urllib.parse import unquote, urlsplit
from wsgiref.util import setup_testing_defaults

from django.conf import settings
from django.core.wsgi import get_wsgi_application
from django.db import models, transaction
from django.http import JsonResponse
from django.urls import path

url = urlsplit(sys.argv[1])
settings.configure(
    ALLOWED_HOSTS=["127.0.0.1"],
    DEBUG_PROPAGATE_EXCEPTIONS=True,
    ROOT_URLCONF=__name__,
    SECRET_KEY="unused",
    USE_TZ=True,
    DATABASES={
        "default": {
            "ENGINE": "django.db.backends.postgresql",
            "HOST": url.hostname,
            "PORT": url.port,
            "USER": url.username,
            "PASSWORD": unquote(url.password or ""),
            "NAME": url.path[1:],
        }
    },
)
application = get_wsgi_application()


class Record(models.Model):
    id = models.AutoField(primary_key=True)
    name = models.TextField()

    class Meta:
        abstract = True
        app_label = "shop"


class Account(Record):
    class Meta(Record.Meta):
        db_table = "accounts"


class Owned(Record):
    account = models.ForeignKey(Account, on_delete=models.CASCADE)
    amount = models.DecimalField(max_digits=8, decimal_places=2)

    class Meta(Record.Meta):
        abstract = True
        ordering = ["id"]


class Item(Owned):
    class Meta(Owned.Meta):
        db_table = "items"


class User(Owned):
    class Meta(Owned.Meta):
        db_table = "users"


class App(Owned):
    class Meta(Owned.Meta):
        db_table = "apps"


class Invoice(Owned):
    class Meta(Owned.Meta):
        db_table = "invoices"


def render(*relations):
    return JsonResponse([list(relation.values()) for relation in relations], safe=False)


def page(_request, account):
    return render(
        User.objects.filter(account_id=account),
        App.objects.filter(account_id=account),
        Invoice.objects.filter(account_id=account),
    )


def page_with_lookup(_request, account):
    return render(
        User.objects.filter(account_id=account),
        Account.objects.filter(id=account),
        App.objects.filter(account_id=account),
        Invoice.objects.filter(account_id=account),
    )


@transaction.atomic
def after_write(request, account):
    Item.objects.filter(account_id=account).update(name="changed")
    response = page(request, account)
    transaction.set_rollback(True)
    return response


urlpatterns = [
    path(f"{view.__name__}/<int:account>", view) for view in (page, page_with_lookup, after_write)
]

for line in sys.stdin:
    environ = {"PATH_INFO": "/" + "/".join(line.split())}
    setup_testing_defaults(environ)
    reply = application(environ, lambda status, headers: None)
    # As under a web server, this ends the request and closes its database connection.
    reply.close()
    print(reply.content.decode(), flush=True)
