/** The zone `example.org`, with one of everything that changes how a name is looked up. */
export const EXAMPLE_ZONE = `$TTL 300
@ SOA ns hostmaster 1 7200 900 86400 60
  NS ns
  MX 10 mail
ns A 192.0.2.53
mail A 192.0.2.25
  AAAA 2001:db8::25
www CNAME web
web CNAME mail
away CNAME host.example.net.
dangling CNAME nowhere
round CNAME about
about CNAME round
_ldap._tcp SRV 0 5 389 mail
*.apps A 192.0.2.80
own.apps TXT "own"
leaf.empty.apps A 192.0.2.81
*.alias CNAME mail
wild CNAME any.apps
old DNAME apps
child NS ns.child
ns.child A 192.0.2.54
secure NS ns.example.net.
  DS 60485 5 1 00112233445566778899AABBCCDDEEFF00112233
`;
