import json
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.config.sections.ingest import Redact
from gateway.events.codec import decode, encode
from gateway.ingest.redact.redactor import Redactor
from tests.ingest.helpers import SECRET, admit, as_bytes, content_of, holding, holding_raw, stored
from tests.support.events import corpus, facet, more_events, run_event, sample

# § stands for the secret.
TEXTS_WITH_SECRETS = [
    "postgres://loader:§@db.example:5432/orchard",
    "redis://:§@cache:6379",
    "postgres://me@server:§@db.example/orchard",
    "s3a://AKIAEXAMPLE:§@bucket/path",
    "hdfs://nn:8020/a,mysql://u:§@db/x",
    "Failed to reach mysql://a:§@one, then mysql://b:§@two.",
    "jdbc:mysql://db/orchard?password=§",
    "jdbc:postgresql://db/orchard?user=u&password=§&ssl=true",
    "jdbc:postgresql://db/orchard?sslpassword=§",
    "jdbc:sqlserver://db:1433;user=me@corp;password=§;databaseName=orchard",
    "jdbc:db2://db:50000/orchard:password=§;user=u;",
    "jdbc:teradata://db/USER=u,PASSWORD=§,DATABASE=orchard",
    "jdbc:databricks://host:443;AuthMech=3;UID=token;PWD=§",
    "jdbc:oracle:thin:scott/§@db:1521:orchard",
    "jdbc:snowflake://acct/?private_key_file_pwd=§&db=orchard",
    "DefaultEndpointsProtocol=https;AccountName=a;AccountKey=§;EndpointSuffix=core",
    "https://acct.blob.core.windows.net/c?sv=2024&sig=§",
    "https://bucket.s3.amazonaws.com/k?X-Amz-Signature=§&X-Amz-Expires=60",
    "https://api.example/v1?access_token=§",
    "host=db user=u password=§ dbname=orchard",
    "Server=db;Password = §;Encrypt=true",
    "{user=u, password=§}",
    "JDBCOptions(Map(url -> jdbc:x, password -> §, user -> u))",
    "SET spark.hadoop.fs.s3a.secret.key = §",
    "PGPASSWORD=§ psql -h db",
    "spark-submit --conf spark.hadoop.fs.s3a.secret.key=§ app.jar",
    "java -Djavax.net.ssl.keyStorePassword=§ -jar app.jar",
    "sqoop import --username u --password § --table t",
    "tool --api-key '§' run",
    "curl -H 'Authorization: Bearer §' https://api.example",
    'PlainLoginModule required username="u" password="§";',
    '{"user": "u", "password": "§"}',
    r'{"extra": "{\"client_secret\": \"§\"}"}',
    "{'db_password': '§'}",
    'spark.read.option("password", "§").load()',
    "os.environ['API_KEY'] = '§'",
    "CREATE USER loader PASSWORD '§'",
    "create role r with encrypted password\n\t'§' valid until 'infinity'",
    "-- don't run twice\nCREATE USER loader PASSWORD E'§'",
    "ALTER USER loader PASSWORD $$§$$",
    "ALTER USER loader SET PASSWORD = '§'",
    "CREATE LOGIN loader WITH PASSWORD = N'§'",
    "CREATE USER 'u'@'%' IDENTIFIED BY '§'",
    "ALTER USER u IDENTIFIED WITH mysql_native_password BY '§'",
    "CREATE USER u IDENTIFIED BY §;",
    'CREATE USER u IDENTIFIED BY "§"',
    "SET PASSWORD FOR 'u'@'h' = '§'",
    "SET PASSWORD = PASSWORD('§')",
    "EXECUTE 'ALTER USER u PASSWORD ''§'''",
    "UPDATE users SET password = '§' WHERE id = 1",
    "CREATE TABLE t USING jdbc OPTIONS (user 'u', password '§')",
    'CREATE TABLE t USING jdbc OPTIONS (user "u", password "§")',
    "CREATE TABLE t WITH ('connector' = 'jdbc', 'password' = '§')",
    "COPY t FROM 's3://b/k' CREDENTIALS '§'",
    "COPY INTO t FROM @s CREDENTIALS=(AWS_KEY_ID='id' AWS_SECRET_KEY='§')",
    "/* it's remote */ SELECT * FROM dblink('host=db password=§', 'select 1')",
    "SET fs.azure.account.key.acct.dfs.core.windows.net=§",
    "-----BEGIN RSA PRIVATE KEY-----§-----END RSA PRIVATE KEY-----",
    "CREATE USER cut_short PASSWORD '§",
    "jdbc:bigquery://https://www.googleapis.com:443;OAuthType=0;OAuthPvtKey=§;ProjectId=p",
    "jdbc:teradata://db/PASSWORD=§",
    "db/PASSWORD=§,USER=u",
    "tool.exe /password=§ /quiet",
    "curl -H 'X-Api-Key: §' https://api.example",
    'curl --header "private-token:§" https://api.example',
    r'sh -c "curl -H \"apikey: §\" https://api.example"',
    "curl -H X-Auth-Token:§ https://api.example",
    "GET / HTTP/1.1\nApi-Key: §\nHost: api.example",
    "curl -u user:§ https://api.example",
    "curl -sS 'https://api.example?a=1&b=2' \\\n  --user 'me@corp:§' -o out",
    'curl -fsu "user:§" https://api.example',
    "curl -uuser:§ https://api.example",
    "curl --proxy-user=user:'§' https://api.example",
    "COPY INTO t FROM @s ENCRYPTION=(TYPE='AWS_CSE' MASTER_KEY='§')",
    "COPY t FROM 's3://b/k' MASTER_SYMMETRIC_KEY '§' ENCRYPTED",
    "SELECT 1; SET spark.hadoop.fs.s3a.secret.key=§; SELECT 2",
    "SELECT 1;\nSET spark.hadoop.fs.s3a.secret.key = §",
    "TRUNCATE t; ALTER SESSION SET password=§",
    "set -e\npsql -c 'select 1' password=§",
    "copy a b && tool create --password §",
    "CREATE USER u WITH password=§",
    "log in with user=u and password=§",
    "azure://app-id:§",
    "aws://AKIAEXAMPLE:§/?region_name=eu-west-1",
    "snowflake://loader:§?account=acme",
    "AIRFLOW_CONN_API='http://login:§' airflow tasks run",
    "mssql+pyodbc:///?odbc_connect=SERVER%3Ddb%3BPWD%3D§%3BUID%3Du",
    "https://a.example/?next=postgres%3A%2F%2Fu%3A§%40db%2Fx&b=%7e",
    "x://h?extra=%7B%22token%22%3A%20%22§%22%7D",
    "x://h?url=y%3A%2F%2Fh%3Fextra%3D%257B%2522password%2522%253A%2522§%2522%257D",
    "mysql -h db -u root -p§ shop < /dumps/shop.sql",
    "mkdir -p /dumps && /usr/bin/mysqldump -uroot -p'§' shop | gzip > /dumps/shop.gz",
    'mariadb -e "select 1; select 2" \\\n  -Bp"§" shop',
    "df -h\nmysql -p§",
    "/opt/oracle/instantclient/sqlplus scott/§@db",
    "n=$(mysql -Np§); mkdir -pv out",
    "docker run -p 3306:3306 --rm mysql mysql -p§",
    "docker exec mysql sh -c 'exec mysqldump -p§ shop'",
    'os.system("mysql -p§"); print("done")',
    'os.system("mysql -h " + host + " -p§")',
    'os.system("mysql -u root " + db)\nos.system("sqlcmd -P §")',
    'run("mysql -u root "\n    f"-p§ {db}")',
    "subprocess.run(['mysql', '-u', login['user'], '-P', str(port),\n    '-p§'])",
    "subprocess.run([\n    'mysql',\n    '-p§',\n])",
    r'{"command": "mysql -p\"§\" shop", "retries": 1}',
    '["redis-cli","-a","§"]',
    "command:\n  - mysql\n  - -p§\n  - shop",
    r"C:\Tools\Binn\SQLCMD.EXE -S db -U sa -P § -p -i load.sql",
    "bcp shop.dbo.t out t.dat -U sa -P§",
    "$HIVE_HOME/bin/beeline -u 'jdbc:hive2://h:10000/db;ssl=true' -n mysql -p § -f a.hql",
    "sshpass -p § ssh -p 22 host mkdir -p out",
    "sshpass -p§ ssh -p22 host 'mysql -p§'",
    "redis-cli -h cache -p 6379 -a § ping",
    "redis-cli --pass § ping",
    "mongodump -u me -p § --out /dumps",
    "cqlsh db 9042 -u me -p §",
    "vsql -p 5433 -w § -c 'select 1'",
    "nzsql -u me -pw §",
    "docker login -u me -p § registry.example; docker run -p 80 image",
    "az login --service-principal -u app -p § --tenant t",
    "airflow users create -u admin -p §",
    "keytool -importkeystore -srcstorepass § -deststorepass §",
    "openssl pkcs12 -in a.p12 -passin pass:§ -passout env:OUT",
    "hadoop credential create db.alias -value § -provider jceks://file/a.jceks",
    "aws configure set aws_secret_access_key §",
    "smbclient //files/share -U 'me%§'",
    "lftp -u me,§ sftp://files.example",
    "unzip -P § export.zip",
    "curl --oauth2-bearer § https://api.example",
    "sqlplus -S scott/§@db:1521/orchard @scripts/load.sql",
    "sqlplus scott/§ @scripts/load.sql",
    "sqlldr control=ctl/a.ctl userid=scott/§@db log=logs/a.log",
    "rman target sys/§@db catalog rman/§@repo",
    "exp scott/§@db file=dumps/a.dmp",
    "sqlplus /nolog <<EOF\nconnect scott/§\nEOF",
    "bteq <<EOF\n.LOGON db.example/loader,§;\nEOF",
    'db2 "connect to shop user loader using §"',
    "<property>\n  <name>fs.s3a.secret.key</name>\n  <value>§</value>\n</property>",
    "<name>db.password</name><description>For the metastore</description><value>§</value>",
    "<property><value>§</value><name>javax.jdo.option.ConnectionPassword</name></property>",
    "<server><username>u</username><password>§</password></server>",
    '<wsse:Password Type="text">\n  §\n</wsse:Password>',
    "<apiKey><![CDATA[§]]></apiKey>",
    '<property name="db.password" value="§"/>',
    "<add value='§' key='ApiKey'/>",
    '<entry key="password">§</entry>',
    '<connection user="u" password="§"/>',
    "password: §",
    "db:\r\n  user: u\r\n  password: §  # rotated yearly\r\n  port: 5432",
    "logins:\n  - api_key: §\n    user: u",
    "password:\n  §\nuser: u",
    "db: {user: u, password: §}",
    'echo "token: §" > login.yaml',
    r'{"profile": "db:\n  password: §\n  port: 1"}',
    "Host: db, Login: u, Password: §, extra: None",
    "Connecting as u with password: §",
    "env:\n  - name: DB_PASSWORD\n    value: §\n  - name: DB_USER\n    value: u",
    '[{"name": "DB_PASSWORD", "value": "§"}]',
    'V1EnvVar(name="API_TOKEN", value="§")',
    'def connect(password: str = "§"):',
    "[default]\naws_secret_access_key = §\nregion = eu-west-1",
    "db.user = u\ndb.password = §",
    "INSERT INTO u (id, password, city) VALUES (f(1, 2), '§', 'a,b'), (2, md5('§'), 'c')",
    "--conf spark.openlineage.transport.urlParams.code=§ app.jar",
    "transport:\n  urlParams:\n    team: a\n    code: §",
    '{"urlParams": {"code": "§"}}',
    "https://app.azurewebsites.net/api/lineage?team=a&code=§&b=c",
    "пароль: postgres://загрузчик:§@db/сад",
]

HARMLESS_TEXTS = [
    "abfss://container@account.dfs.core.windows.net/path",
    "abfss://container@account.dfs.core.windows.net:443/home/me@corp",
    "hdfs://nn:8020/user/me@REALM",
    "postgres://workshop-db:None/user/me@corp",
    "jdbc:sqlserver://db:1433;user=me@corp",
    "jdbc:oracle:thin:@db:1521/orchard",
    "http://[::1]:8080/a@b",
    "docker://image:1.2@sha256:abcdef",
    "s3://bucket/prices/token=ETH/day=1",
    "orchard.public.password",
    "SELECT password, token FROM users",
    'SELECT "password", "token" FROM "users"',
    'SELECT token "Symbol" FROM coins',
    "SELECT * FROM a JOIN b ON a.token=b.token AND a.password = b.password",
    'SELECT * FROM a JOIN b ON "a"."token" = "b"."token"',
    "-- it's a join\nSELECT * FROM a JOIN b ON a.token=b.token",
    "UPDATE users SET password=new_password",
    "SELECT 'password' AS kind, 'other' AS second",
    "SELECT * FROM t WHERE kind = 'password' OR kind = 'token'",
    "SELECT 'bad password ' || name || '!' FROM t",
    "CREATE TABLE users (password STRING COMMENT 'hashed', token STRING)",
    'df.select("password", "email")',
    'log.set("password, "other")',
    "transform(tokens, token -> upper(token))",
    "SELECT token -> 'symbol' FROM coins",
    "https://me@git.example/orchard",
    "(token#12 = token#13)",
    "Each customer is identified by email",
    "The token: a string that the user's password is traded for",
    "tool --password-file /run/secrets/db --no-password --verbose",
    "jdbc:mysql://db/orchard?password=&allowPublicKeyRetrieval=true",
    "token=ETH/dt=2026-01-01",
    "users/has_password=true/dt=1",
    "s3://bucket/users/password=reset",
    "hdfs dfs -ls api_key=7/part-0.parquet",
    "s3://bucket/prices/token%3DETH/day%3D1",
    "file://C:/Users/me@corp/pears.csv",
    "hdfs://nn:/user/me@REALM",
    "hdfs://nn:8020//user/me@REALM",
    "hdfs://nn://user//me@REALM",
    "file://C://Users//me@corp/pears.csv",
    "s3://bucket//mail/me@corp",
    "proxy://https://me@git.example/orchard",
    "mount://abfss://container@account.dfs.core.windows.net",
    "jdbc:bigquery://https://www.googleapis.com:443;OAuthServiceAcctEmail=me@corp",
    "jdbc:hive2://thrift://meta/db;principal=hive/_HOST@REALM",
    "postgres://db:main,abfss://container@account",
    "postgres://loader:@db/orchard",
    "azure://account:443/container",
    "bigquery://project:daily_sales?location=EU",
    "postgres://db:${DB_PORT}?sslmode=require",
    "jdbc:mysql://one:3306,two:3306?useSSL=true",
    "a.account_key=b.account_key",
    "a.account_key=b.id",
    "[a.token=b.token]",
    "SET hive.x=1; FROM s JOIN d ON account_key=k INSERT INTO f SELECT *",
    "UPDATE a JOIN b ON x=y SET api_key=other",
    'spark.sql("select * from s join d on sales.account_key=dim.id")',
    'run(\'select * from a join b on "a"."token"="b"."token"\')',
    "ALTER TABLE t DROP PARTITION (account_key=5)",
    "curl https://get.example && docker run -u 1000:1000 image",
    "curl -H 'X-Request-Id: 7' --url https://api.example:8443",
    "ASIAPRODUCTSBYREGION.sk_test_results.hf_daily",
    "mkdir -p /var/lib/mysql -pv && ssh -p 22 host && cp -p a b",
    "mysql -u root -p shop",
    "mysql -P 3306 --port=3306 --protocol=tcp shop; mkdir -pv out",
    "mysql shop < a.sql\nmkdir -pv out",
    "mysqldump shop | ssh -p2222 host cat",
    "find /var/lib/mysql -name mysql -print",
    "cp /backup/mysql -pr /restore",
    "psql -h mysql -p5432",
    "ssh mongo -p 2222",
    "docker run --name mysql -p3306:3306 mysql",
    "docker run -d mongo -p 27017:27017",
    "mongo -u me -p --authenticationDatabase admin",
    "sshpass -f /run/secrets/ssh ssh -p 22 host",
    "redis-cli -p 6379 --askpass",
    "openssl req -key a.pem -passin file:/run/secrets/key",
    "keytool -list -storepass:env STORE",
    "sqlplus / as sysdba @scripts/load.sql > logs/load",
    "sqlplus failed on input/output",
    "expdp parfile=exports/a.par",
    "usage: tool --user <user> <password> <host>",
    "<password/><user>u</user><token></token><secret>true</secret>",
    "<name>hadoop.security.credential.provider.path</name><value>jceks://file/a</value>",
    "<name>db.password</name><value/><name>db.user</name><value>u</value>",
    '<column name="password" type="string"/><column name="id">7</column>',
    "struct<password:string,token: string>",
    "root\n |-- password: string (nullable = true)",
    "columns:\n  password: varchar(64)\n  token:\n    type: string\n  secret:\n  id: 7",
    "class Login:\n    password: str\n    token: Optional[str] = None\n    secret: str | None",
    "def connect(user: str, password: str, token: bytes): pass",
    "if not password: return",
    'run("""select * from a join b on\n  a.account_key = b.id""")',
    'run("""update a set\n  api_key = :api_key,\n  token = b.token;""")',
    "class Login:\n    token: Token = Field()\n    secret: Final[str]\n    password: Secret,",
    "headers = {\n    AUTHORIZATION: login.header(),\n}",
    "Access denied for user 'u'@'h' (using password: YES)",
    "Invalid token: expired",
    "Password: the hash of what the user typed",
    "password_file: /run/secrets/db\nsecret_name: db",
    "- name: DB_PASSWORD\n  valueFrom:\n    secretKeyRef: {name: db, key: password}",
    "password = args.password\ntoken = fetch()\nself.secret = secret",
    "SELECT * FROM a JOIN b ON\n  token = b2_token",
    "INSERT INTO u (id, password) VALUES (?, ?); SELECT ('a', 'b')",
    "https://api.example/countries?code=0123456789abcdef0123456789abcdef",
    "https://api.example:8443/users/me@corp.example",
    "http://files:9870/home/me@corp.example/a",
    "hdfs://nn:9820/logs/app@worker:7077/a",
    "hdfs://nn:900/user/me@REALM",
    "sftp://files:22/home/me@corp",
    "sftp://files.example:222/home/me@corp",
    "postgres://db:5432/orchard.public.pears@v2",
    "mysql://db:13306/orchard?user=me@corp",
    "oracle://db:1522/orchard.pears@link",
    "token_symbol='ETH' primary_key=id max_tokens=5",
]

SECRET_NAMES = [
    "password",
    "Password2",
    "PGPASSWORD",
    "DB_PASS",
    "DB_PASSWORD_PROD",
    "dbPassword",
    "clientSecret",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "SECRET_KEY_BASE",
    "SLACK_TOKEN_PROD",
    "SLACK_TOKEN_ALERTS",
    "BILLING_TOKEN_STAGING_V2",
    "DB_PASS_PROD",
    "OAuthPvtKey",
    "MASTER_KEY",
    "AIRFLOW__CORE__FERNET_KEY",
    "apiKey",
    "X-API-Key",
    "Authorization",
    "credentials",
    "spark.openlineage.transport.auth.apiKey",
    "spark.hadoop.fs.s3a.access.key",
    "spark.hadoop.javax.jdo.option.ConnectionPassword",
    "fs.azure.account.key.acct.dfs.core.windows.net",
    "fs.azure.account.oauth2.client.secret.acct.dfs.core.windows.net",
    "fs.azure.sas.container.acct.blob.core.windows.net",
    "basic.auth.user.info",
    "spark.openlineage.transport.urlParams.code",
    "spark.openlineage.url.param.code",
    "OPENLINEAGE__TRANSPORT__URL_PARAMS__CODE",
    "spark.openlineage.transport.headers.x-functions-key",
    "SSHPASS",
    "REDISCLI_AUTH",
]

HARMLESS_NAMES = [
    "key",
    "primary_key",
    "partitionKey",
    "pass",
    "code",
    "spark.openlineage.transport.urlParams.country_code",
    "bypass",
    "tokenizer",
    "token_symbol",
    "secretary",
    "BASE_TOKEN_SYMBOL",
    "ACCESS_TOKEN_URL",
    "access_token_expires_in",
    "OAuthPvtKeyPath",
    "secret_name",
    "password_file",
    "passwordChangedAt",
    "fs.s3a.aws.credentials.provider",
    "spark.kubernetes.driver.secretKeyRef.DB",
    "spark.yarn.security.tokens.hive.enabled",
]


@pytest.mark.parametrize("text", TEXTS_WITH_SECRETS)
def test_only_the_secret_leaves_a_text(text):
    # No word in it, such as "secret", may be what draws attention to the text.
    admitted = admit(holding(text.replace("§", "FAKE-0123456789-abc")))
    assert content_of(json.loads(admitted.body)) == text.replace("§", "REDACTED")
    assert admitted.redactions.total() == text.count("§")
    assert not admit(admitted.body).redactions


@pytest.mark.parametrize(
    ("text", "secret"),
    [
        ("postgres://u:§@db/x", "p@ss:w#rd?"),
        ("postgres://u:§@db/x", "123456"),
        ("postgres://u:§@db/x", "@pass=word"),
        ("postgres://u:§@db/x", "/password"),
        ("s3a://AKIA:§@bucket/x", "/wJalr/K7MDENG/"),
        ("s3a://AKIA:§@bucket/x", "wJalr//K7MDENG+b///Px"),
        ("s3a://AKIA:§@bucket/x", "//wJalr/K7MDENG="),
        ("postgres://u:§@db/x", "//password"),
        ("postgres://u:§@db/x", "password//"),
        ("postgres://u:§@db/x", "pa:ss//w@rd"),
        ("hdfs://nn:8020//a,mysql://u:§@db/x", "pass//word"),
        ("jdbc:bigquery://https://u:§@api.example", "pass//word"),
        ("jdbc:oracle:thin:scott/§@db:1521:orchard", "@ti@ger"),
        ("https://user:§@api.example/x", "123/abc"),
        ("s3a://FAKEKEYID0123456:§@bucket/x", "80/wJalr"),
        ("https://user:§@api.example/x", "987654/abc"),
        ("https://first.last:§@api.example/x", "0123/abc"),
        ("https://user:§@api.example:8443/x", "4711/abc"),
        ("mysql+pymysql://user:§@db/x", "4711/abc/def"),
        ("postgres://u:§@db:5432/x", "p@ss/word"),
        ("postgres://u:§@db/x", "abc://def"),
        ("https://fn.example/api/lineage?code=§", "FAKE/" * 11 + "=="),
        ("mysql -p§ shop", "it's;a&b|c),d"),
        ("mysql -p'§' shop", "two words; mysql -p"),
        ("sshpass -p § ssh host", "-dash"),
        ("sqlplus scott/§@db", "p@ss/word"),
        ("sqlplus 'scott/\"§\"@db'", "two words"),
        ("<password>§</password>", "two words &amp; more"),
        ("<password><![CDATA[§]]></password>", "a<b>\nc"),
        ("user: u\npassword: §\nport: 1", "over the moon, a#b"),
        ("db:\n  private_key: |\n    §\n  port: 1", "first\n\n    second"),
        ("[client]\npassword = §\nuser = u", "letters"),
        ("PGPASSWORD=§ psql", "ab/cd=ef"),
        ("AccountKey=§", "abc/def=="),
        ("db.password=§", "my.words"),
        ("curl -u 'me:§' https://api.example", "two words:more"),
        ("curl -H 'Cookie: §' https://api.example", "a=b; c=d"),
        ("§", "AKIA" + "FAKE" * 4),
        ("§", "dapi" + "0f" * 16),
        ("login\n§", "ghp_" + "FAKE" * 9),
        ("VALUES ('§')", "xoxb-" + "0" * 11 + "-" + "FAKE" * 8),
        ("https://hooks.slack.com/services/T0/B0/§", "FAKE" * 6),
        ("https://§@git.example/orchard", "FAKE_0123456789abcdefghij"),
        ("§", "eyJGQUtF.eyJGQUtF.RkFLRQ"),
        ("s3a://AKIA:§@bucket/x", "wJalr/K7MDENG+bPx"),
        ("jdbc:mysql://db?password=§&a=b", "it's;a,\"b"),
        ("jdbc:sqlserver://db;password=§;a=b", "two words&more"),
        ("jdbc:sqlserver://db;password=§;a=b", "{semi;colon}}s}"),
        ("run password=§ now", "a,b;c)d"),
        ("CREATE USER u PASSWORD '§' LOGIN", r"it''s \' here"),
    ],
)
def test_no_part_of_an_awkward_secret_is_left(text, secret):
    assert content_of(stored(holding(text.replace("§", secret)))) == text.replace("§", "REDACTED")


@pytest.mark.parametrize("text", HARMLESS_TEXTS)
def test_a_harmless_text_is_stored_as_it_came(text):
    body = as_bytes(holding(text))
    assert admit(body).body == body


def _everywhere(name, value):
    return [
        {"properties": {name: value}},
        [{"name": name, "value": value}],
        {"value": value, "source": {"of": "it"}, "key": name},
        {name: [value]},
        {name: {"value": value}},
        ["--verbose", f"--{name}", value, "last"],
        [f"{name}={value}"],
    ]


@pytest.mark.parametrize("name", SECRET_NAMES)
def test_the_value_of_a_secret_name_goes(name):
    for sent, kept in zip(_everywhere(name, SECRET), _everywhere(name, "REDACTED"), strict=True):
        assert content_of(stored(holding(sent))) == kept


@pytest.mark.parametrize("name", HARMLESS_NAMES)
def test_the_value_of_another_name_stays(name):
    assert not admit(holding(_everywhere(name, "plain"))).redactions


def test_an_argument_or_a_variable_is_read_with_what_precedes_it():
    def forms(secret):
        return [
            ["/usr/bin/curl", "-u", f"me:{secret}", "https://api.example"],
            ["curl", "-H", f"apikey: {secret}", "-H", "Accept: text/csv"],
            ["docker", "run", "-u", "1000:1000", "-p", "80"],
            ["/usr/bin/mysql", "-P", 3306, f"-p{secret}", "shop"],
            ["sshpass", "-p", secret, "ssh", "-p", "22"],
            ["sqlplus", f"scott/{secret}@db"],
            ["sh", "-c", f"beeline -p {secret}"],
            {"args": ["-p", "6379", "-a", secret], "image": "redis", "command": ["redis-cli"]},
            {"urlParams": {"code": secret, "team": "a"}, "error": {"code": "E42"}},
            {"AIRFLOW_CONN_API": f"http://login:{secret}", "AIRFLOW_CONN_DB": "mysql://db:3306"},
            {"name": "AIRFLOW_CONN_API", "value": f"http://login:{secret}"},
        ]

    for sent, kept in zip(forms(SECRET), forms("REDACTED"), strict=True):
        assert content_of(stored(holding(sent))) == kept


def test_a_number_is_secret_only_among_settings():
    sent = {"options": {"password": 1234, "PWD": "/home/me"}, "nulls": {"password": 0}}
    expected = {**sent, "options": {"password": "REDACTED", "PWD": "/home/me"}}
    assert content_of(stored(holding(sent))) == expected


@pytest.mark.parametrize("column", ["password", "token", "api_key", "pin"])
def test_a_column_with_a_secret_name_keeps_its_lineage(column):
    source = {"namespace": "abfss://container@account", "name": "users", "field": column}
    lineage = {"inputFields": [source], "transformationType": "IDENTITY"}
    dataset = {
        "namespace": "abfss://container@account",
        "name": column,
        "facets": {
            "schema": facet(fields=[{"name": column, "type": "string"}]),
            "columnLineage": facet(fields={column: lineage}),
            "types": facet(columnTypes={column: "string"}),
        },
        "inputFacets": {"dataQualityMetrics": facet(columnMetrics={column: {"nullCount": 3}})},
    }
    body = as_bytes(run_event(inputs=[dataset]))
    assert admit(body, keys=("pin",)).body == body


@pytest.mark.parametrize(
    "opening",
    [
        "TRUNCATE f;",
        "SET spark.sql.shuffle.partitions=8;",
        "SET NOCOUNT ON\n",
        "BEGIN;",
        "BEGIN\n",
        "-- it's nightly\nUSE mart; DROP TABLE IF EXISTS f;",
        "EXPLAIN",
        "{{ config(materialized='table') }}\n",
    ],
)
def test_a_join_stays_whatever_comes_before_it(opening):
    query = "INSERT INTO f SELECT * FROM s JOIN d ON s.account_key=d.account_key AND token=symbol"
    body = as_bytes(holding(f"{opening} {query}; UPDATE f SET api_key=other"))
    assert admit(body).body == body


@pytest.mark.parametrize(
    "name",
    [
        "token=ETH",
        "token=ETH/dt=2026-01-01",
        "token=Wrapped Ether/part-0",
        "has_password=Y/dt=1",
        "/has_password=Y",
        "users/has_password=Y",
        "app.insert_into.prices_token=ETH",
        "exports/mysql -prod.csv",
        "mysql -prod",
        "token: ETH",
    ],
)
def test_a_name_that_only_looks_like_a_secret_stays(name):
    named = {"namespace": "s3://orchard", "name": name}
    lineage = facet(fields={"kg": {"inputFields": [{**named, "field": "kg"}]}})
    body = as_bytes(run_event(name, inputs=[{**named, "facets": {"columnLineage": lineage}}]))
    assert admit(body).body == body


@pytest.mark.parametrize(
    "name", ["password=§", "token=§;user=u", "sales?api_key=§", "mysql -uroot -p§"]
)
def test_a_secret_in_a_name_still_goes(name):
    def event(secret):
        return run_event(inputs=[{"namespace": "db://h", "name": name.replace("§", secret)}])

    assert stored(event(SECRET)) == event("REDACTED")


@pytest.mark.parametrize("text", ["a.account_key=b.account_key", "IF(token=symbol, 1, 0)"])
def test_an_expression_in_column_lineage_stays(text):
    source = {"namespace": "s3://orchard", "name": "pears", "field": text}
    source["transformations"] = [{"type": "INDIRECT", "subtype": "JOIN", "description": text}]
    column = {"inputFields": [source], "transformationDescription": text}
    facets = {
        "columnLineage": facet(fields={text: column}, dataset=[source]),
        "schema": facet(fields=[{"name": text}]),
    }
    body = as_bytes(run_event(outputs=[{"namespace": "s3://o", "name": "j", "facets": facets}]))
    assert admit(body).body == body


@pytest.mark.parametrize(
    "parent",
    [
        "schema_registry",
        "metrics",
        "schema",
        "fields",
        "extra_fields",
        "columnEncryption",
        "columnstore",
        "column_masking",
    ],
)
@pytest.mark.parametrize("name", ["password", "api_secret", "api_key"])
def test_a_parent_that_sounds_like_columns_shields_no_secret(parent, name):
    def forms(value):
        return [{parent: each} for each in ({name: value}, [{"name": name, "value": value}])]

    assert content_of(stored(holding(forms(SECRET)))) == forms("REDACTED")


def test_a_columns_type_or_count_is_no_secret():
    sent = {"schema": {"password": "VARCHAR(64)"}, "metrics": {"token": 3, "api_key": {"max": 9}}}
    assert content_of(stored(holding(sent))) == sent


def test_an_identifier_is_redacted_equally_wherever_it_stands():
    def event(password):
        source = {"namespace": f"mysql://u:{password}@db?password={password}", "name": "pears"}
        facets = {
            "columnLineage": facet(fields={"kg": {"inputFields": [{**source, "field": "kg"}]}}),
            "symlinks": facet(identifiers=[source]),
            "rows": facet(bySource={source["namespace"]: 5}),
        }
        return run_event(inputs=[source], outputs=[{**source, "facets": facets}])

    assert stored(event(SECRET)) == event("REDACTED")


def test_keys_that_become_equal_both_survive():
    sent = {"db://u:one@h": 1, "db://u:two@h": 2}
    assert sorted(content_of(stored(holding(sent))).values()) == [1, 2]


@pytest.mark.parametrize(
    "name", ["secret-in-sql", "jdbc-params", "conn-uri-no-host", "secret-in-encoded-extra"]
)
def test_the_samples_lose_their_secret_and_nothing_else(name):
    body = as_bytes(sample(name)[0])
    assert stored(body) == json.loads(body.replace(SECRET.encode(), b"REDACTED"))


@pytest.mark.parametrize(
    "content",
    [
        rb'{"\u0070assword": "FAKE-not-a-secret"}',
        rb'"db:\/\/u\u003aFAKE-not-a-secret\u0040h"',
        rb'{"password": "FAKE-not-a-secret", "password": ""}',
        rb'{"a": "db://u:FAKE-not-a-secret@h", "\u0061": "\u003a\u003A\u003a"}',
    ],
)
def test_no_spelling_of_json_smuggles_a_secret(content):
    assert SECRET.encode() not in admit(holding_raw(content)).body


def test_disabled_redaction_changes_nothing():
    body = as_bytes(sample("jdbc-params")[0])
    assert admit(body, enabled=False).body == body


def test_the_operators_keys_add_to_the_built_in_ones():
    sent = {"app.PIN": 1234, "vault_x": {"a": "b"}, "spin": "stays", "password": "p", "c": "pin=1"}
    assert content_of(stored(holding(sent), keys=("pin", "VAULT_*"))) == {
        "app.PIN": "REDACTED",
        "vault_x": {"a": "REDACTED"},
        "spin": "stays",
        "password": "REDACTED",
        "c": "pin=REDACTED",
    }


@pytest.mark.parametrize(
    ("pattern", "sent", "expected"),
    [
        (r"AKIA\w{4}", "use AKIA1234 or AKIA5678", "use REDACTED or REDACTED"),
        (r"ssn (?P<secret>\d+)", "ssn 123!", "ssn REDACTED!"),
        (r"^tok_\w+$", "tok_abc", "REDACTED"),
        (r"\Atok_\w+\z", "tok_abc", "REDACTED"),
        (r'a"b\\c\sé', 'a"b\\c\né', "REDACTED"),
    ],
)
def test_the_operators_patterns_see_decoded_text(pattern, sent, expected):
    admitted = admit(holding(sent), patterns=(pattern,))
    assert content_of(json.loads(admitted.body)) == expected
    assert set(admitted.redactions) == {"pattern"}


def test_a_greedy_pattern_leaves_a_valid_event():
    sent = run_event()
    event = stored(sent, patterns=(r"\w+",))
    assert event["job"] == {"namespace": "REDACTED", "name": "REDACTED"}
    assert (event["eventTime"], event["run"]["runId"]) == (sent["eventTime"], sent["run"]["runId"])
    assert not admit(event).repairs


@pytest.mark.timeout(60)
@pytest.mark.parametrize(
    "text",
    [
        "x://a:" * 50_000 + " @",
        "password" * 100_000 + " =",
        "password='" * 5_000,
        "token_x=" * 5_000,
        "select " + "/* " * 100_000 + " token=1",
        "x://a:" + "1;" * 200_000 + "@",
        "-----BEGIN PRIVATE KEY-----" * 20_000,
        "curl " * 100_000,
        "curl -u a:b " * 5_000,
        "a/password=b" * 5_000,
        "token%3D" * 5_000,
        "aws://a:b" * 20_000,
        "beeline sqlcmd -P a " * 20_000 + "\n",
        "/mysql" * 100_000,
        r"\na\nmysql," * 20_000,
        "mysql '\"" * 20_000 + "\n",
        "<password><![CDATA[<pwd>a</pwd>" * 20_000,
        ' name="password"' * 20_000,
        "token: |\n" * 20_000,
        "a, token: the " * 20_000,
        "(token) values (" * 20_000,
        "mysql://a:1/" * 20_000,
    ],
    ids=lambda text: text[:12],
)
def test_text_that_makes_other_matchers_quadratic_is_handled(text):
    event = stored(holding(f"{text} db://u:{SECRET}@h"))
    assert SECRET not in content_of(event)


@pytest.mark.timeout(60)
def test_no_pattern_of_the_operators_takes_more_than_linear_time():
    text = "a" * 100_000 + "!"
    assert content_of(stored(holding(text), patterns=("(a+)+$",))) == text
    # Each of these matches reads to the end, so the thousand and first takes the rest.
    assert content_of(stored(holding(text), patterns=("a.*#|a",))) == "REDACTED" * 1001


def test_real_events_have_nothing_to_redact_and_are_not_even_walked():
    redactor = Redactor(Redact())
    for event in corpus():
        assert not redactor.may_find(encode(event))
        counts = Counter()
        redactor.redact(event, counts)
        assert not counts


def _lineage_in(value):
    """Every identifier, schema and column lineage, at any depth."""
    if isinstance(value, dict):
        yield [value.get(key) for key in ("namespace", "name", "runId", "columnLineage", "schema")]
        value = list(value.values())
    for each in value if isinstance(value, list) else ():
        yield from _lineage_in(each)


@pytest.mark.parametrize("events", [corpus, more_events])
def test_other_peoples_events_keep_their_identifiers_and_column_lineage(events):
    redactor = Redactor(Redact())
    for event in events():
        redacted = decode(encode(event))
        redactor.redact(redacted, Counter())
        assert list(_lineage_in(redacted)) == list(_lineage_in(event))


def test_harmless_mentions_do_not_cost_a_walk():
    content = [{"name": "token", "type": "string"}, {"key": "a", "value": "the token of a user"}]
    content += ["jdbc:mysql://db/a -p", "SELECT zip FROM a -- Postal", {"db": "mysql", "o": "-p"}]
    content += ["performance in Germany", "SELECT token, value FROM a"]
    assert not Redactor(Redact()).may_find(encode(holding(content)))


_PIECES = [
    *("password", "Token", "api", "key", "_pass", "pin", "x", "select", "identified", "by", "user"),
    *"=:@/'\"\\ \n\t\r\f-_.,;()[]{}$`?&e",
    *(
        "://",
        *("%3D", "%22", "%3A", "%40", "+", "curl", "-u", "-H", "x-", "aws"),
        *("mysql", "-p", "<", ">", "</", ": ", "value", "name"),
        "--",
        "option(",
        "sig=",
        "''",
        "=>",
        "->",
        "Map(",
        "authorization",
        "bearer",
        "set",
        "for",
        "tok_1",
    ),
]
_texts = st.one_of(
    st.lists(st.sampled_from(_PIECES), max_size=9).map("".join),
    st.builds(
        lambda text, at, piece: text[:at] + piece + text[at + 1 :],
        st.sampled_from(TEXTS_WITH_SECRETS).map(lambda text: text.replace("§", "s3")),
        st.integers(0, 50),
        st.sampled_from(_PIECES),
    ),
)
_WORDS = ["name", "key", "value", "options", "--token", "mysql", "-pa", "command", "args"]
_names = st.sampled_from(_WORDS) | st.sampled_from(SECRET_NAMES) | _texts
_contents = st.recursive(
    _names | st.integers(0, 1),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_names, inner, max_size=3),
    max_leaves=4,
)
_REDACTOR = Redactor(Redact(keys=("pin",), patterns=(r"^tok_\d\s",)))


@settings(max_examples=400)
@given(_contents)
def test_the_quick_check_never_hides_what_the_walk_would_find(content):
    event, counts = {"content": content}, Counter()
    suspect = _REDACTOR.may_find(encode(event))
    _REDACTOR.redact(event, counts)
    assert suspect or not counts
