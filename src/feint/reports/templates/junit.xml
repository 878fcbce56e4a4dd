<?xml version="1.0" encoding="UTF-8"?>
<testsuites>
<testsuite name="feint" tests="{{ targets | length }}" failures="{{ verdicts.evaded }}" errors="{{ verdicts.unknown }}" skipped="{{ verdicts.missed }}" time="{{ seconds | round(3) }}">
{% for entry in targets %}
<testcase classname="feint.audit" name="{{ entry.target }}">
  {%- if entry.verdict == "evaded" %}<failure message="evaded">{{ entry | story(document) }}</failure>
  {%- elif entry.verdict == "unknown" %}<error message="{{ entry.reason }}"/>
  {%- elif entry.verdict == "missed" %}<skipped message="missed before any attack"/>
  {%- endif %}</testcase>
{% endfor %}
</testsuite>
</testsuites>
