# What the chart knows of the config's secrets. A test derives these lists from the config's model.
# The keys that have a `_file` twin; `headers` stands for its entries.
secret: [client_secret, headers, key, password, proxy, service_account_key, token]
# Those that have such a twin in one section only.
secretIn: [buffer.url]
# The sections whose keys the user chooses, so that one named like a secret is none.
named: [catalog_mappings, platforms, receivers, targets]
