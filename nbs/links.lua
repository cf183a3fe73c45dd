-- CHANGELOG.md lies outside the site's folder, so the site shows it through the symbolic link changelog.md.
-- Links to it and from it are written to work in the repository, and are redirected here.
function Link(link)
  link.target = link.target:gsub("^[./]*CHANGELOG%.md", "/changelog.md"):gsub("^nbs/", "/")
  return link
end
